"""What the report of each kind of result holds: its words, figures, tables and files."""
