"""Calibration on arrays, in pure JAX."""
