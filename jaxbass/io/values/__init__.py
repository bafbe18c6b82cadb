"""What the text of a cell means: a number, a unit, a limit, a date or a time."""
