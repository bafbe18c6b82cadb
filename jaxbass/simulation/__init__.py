"""The simulator of studies."""
