"""How a sample was measured: its errors, its instrument, the features that it lacks, and those at fault."""
