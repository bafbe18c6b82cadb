"""Tables to a checked study or sample. Nothing here uses JAX."""
