"""What the experiments have in common: their command line, their trials, and their scores."""

from experiments.shared.command import main
from experiments.shared.scores import Tables, differences, scores
from experiments.shared.sources import Source
from experiments.shared.trials import Setting, Trial

__all__ = ["Setting", "Source", "Tables", "Trial", "differences", "main", "scores"]
