"""Finding, among many statistics of the runs, the few that clearly follow a condition."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.forward.linear import linear_columns


class Screen(NamedTuple):
    effects: np.ndarray  # [run, effect]: a line and a parabola for each numeric condition, and each level

    @classmethod
    def of(cls, x: np.ndarray, levels: np.ndarray) -> "Screen":
        numeric = x[:, levels == 0]
        return cls(np.hstack([linear_columns(x, levels), (numeric - numeric.mean(0)) ** 2]))

    def clear(self, statistics: np.ndarray) -> np.ndarray:
        """Which of the statistics [run, statistic] follow an effect more closely than any would by chance."""
        return self._chances(statistics, statistics[:, :0]) * statistics.shape[1] < c.SCREENING_LEVEL

    def additions(self, statistics: np.ndarray, summaries: np.ndarray, most: int) -> np.ndarray:
        """Up to `most` clear statistics, each of which tells something that the summaries so far do not."""
        candidates, chosen = np.flatnonzero(self.clear(statistics)), np.zeros(0, int)
        while len(candidates) and len(chosen) < most:
            chances = self._chances(statistics[:, candidates], np.hstack([summaries, statistics[:, chosen]]))
            if chances.min() * len(candidates) > c.ADDITION_LEVEL:
                break
            chosen = np.append(chosen, candidates[chances.argmin()])
        return chosen

    def _chances(self, statistics: np.ndarray, given: np.ndarray) -> np.ndarray:
        """The p-value of each statistic's strongest partial correlation with any of the effects."""
        known = np.linalg.qr(np.column_stack([np.ones(len(given)), given]))[0]

        def remaining(columns: np.ndarray) -> np.ndarray:
            left = columns - known @ (known.T @ columns)
            norms = np.linalg.norm(left, axis=0)
            return left / np.where(norms > 1e-3 * np.sqrt(len(left)) * columns.std(0) + 1e-9, norms, np.inf)

        strongest = np.max((remaining(self.effects).T @ remaining(statistics)) ** 2, 0)
        dof = max(1, len(known) - known.shape[1] - 1)
        return (
            2
            * self.effects.shape[1]
            * stdtr(dof, -np.sqrt(dof * strongest / np.maximum(1 - strongest, 1e-12)))
        )
