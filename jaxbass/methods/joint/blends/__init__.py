"""Samples that mix two materials: noticing them, and taking them apart."""
