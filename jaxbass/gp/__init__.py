"""The Gaussian process on arrays, in pure JAX."""
