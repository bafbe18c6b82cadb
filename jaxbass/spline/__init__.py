"""BASS on arrays, in pure JAX."""
