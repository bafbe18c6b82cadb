"""From a run's particles to the few summaries that the forward model predicts. Start at `summariser.py`."""
