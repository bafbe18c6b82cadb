"""What the experiments have in common: their command line, their jobs, and their scores."""

from experiments.shared.command import main
from experiments.shared.jobs import Job, Setting
from experiments.shared.scores import Tables, differences, scores
from experiments.shared.sources import Source

__all__ = ["Job", "Setting", "Source", "Tables", "differences", "main", "scores"]
