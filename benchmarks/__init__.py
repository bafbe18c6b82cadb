"""Comparisons with other packages. They need the extra `benchmark`."""
