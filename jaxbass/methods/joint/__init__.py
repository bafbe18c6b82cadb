"""Method "joint": a whole sample at once."""
