"""Tables in: reading, checking, transforming and simulating studies."""
