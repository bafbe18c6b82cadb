"""What a design shows of its conditions: their scales, their order, their ties, and its own weaknesses."""
