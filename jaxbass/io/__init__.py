"""Files to tables, and back. Nothing here uses JAX."""
