"""What users hold: surfaces, emulators and posteriors, with names and units."""
