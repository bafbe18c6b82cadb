"""Spreadsheet workbooks as grids of text cells."""
