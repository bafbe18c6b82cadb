"""Forward models: from a run's conditions to its summaries. Start at `weighing.py`."""
