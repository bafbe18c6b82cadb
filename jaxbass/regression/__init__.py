"""`fit`, and the `Surface` that it returns."""
