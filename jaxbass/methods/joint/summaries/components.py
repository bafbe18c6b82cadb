"""Principal components of the runs' moments, with what they would give on runs that did not shape them.

A run helps to choose the components, and so scores higher on them, and leaves less outside them, than a new
run would. With many features and few runs that gap is large. It is measured here by cross-validation.
"""

from typing import NamedTuple

import numpy as np

from jaxbass.basics.components import principal_axes_of
from jaxbass.basics.ragged import shuffled
from jaxbass.methods.joint import constants as c
from jaxbass.runtime import pad


class Components(NamedTuple):
    offsets: np.ndarray  # [run, moment], from the centre
    weights: np.ndarray  # [run], adding up to 1
    axes: np.ndarray  # [moment, component], orthonormal
    axes_without: list[np.ndarray]  # the same, found without each part of the runs

    @classmethod
    def of(
        cls, moments: np.ndarray, weights: np.ndarray, most: int, emphasis: np.ndarray | None = None
    ) -> "Components":
        """`emphasis` [moment] scales the moments while the axes are chosen."""
        offsets, scale = (
            moments - moments.mean(0),
            np.ones(moments.shape[1]) if emphasis is None else emphasis,
        )
        weighted, part = offsets * np.sqrt(weights)[:, None] * scale, _parts(len(moments))

        def axes_of(rows: np.ndarray) -> np.ndarray:
            axes = principal_axes_of(rows, most)[0]
            if emphasis is None:
                return axes
            axes, triangle = np.linalg.qr(scale[:, None] * axes)
            return axes * np.sign(np.diag(triangle))

        without = [axes_of(weighted[part != k]) for k in range(c.COMPONENT_PARTS)]
        return cls(offsets, weights, axes_of(weighted), without)

    def first(self, count: int) -> "Components":
        return self._replace(
            axes=self.axes[:, :count], axes_without=[axes[:, :count] for axes in self.axes_without]
        )

    def new_variances(self) -> np.ndarray:
        """[component]: the variance of new runs' scores."""
        count, part = self.axes.shape[1], _parts(len(self.offsets))
        own, turned = np.zeros((2, len(part), count))
        for k, axes in enumerate(self.axes_without):
            # The same subspace can come with its axes turned, so they are turned back (Procrustes).
            left, _, right = np.linalg.svd(axes.T @ self.axes, full_matrices=False)
            scores = self.offsets[part == k] @ axes
            own[part == k], turned[part == k] = pad(scores[:, :count], count, 1), scores @ left @ right
        # Turning understates the later components where they are mere noise. Each is therefore given at least
        # the mean unturned variance of the components from it onward.
        later = np.cumsum((self.weights @ own**2)[::-1])[::-1] / np.arange(count, 0, -1)
        return np.maximum(self.weights @ turned**2, later)

    def deflation(self) -> np.ndarray:
        """[component]: the factor that brings the runs' own scores down to those of new runs."""
        return np.sqrt(
            np.clip(self.new_variances() / (self.weights @ (self.offsets @ self.axes) ** 2), 1e-4, 1)
        )

    def optimism(self) -> np.ndarray:
        """[run]: how much more each would leave outside the components if it were a new run."""
        part = _parts(len(self.offsets))
        held_out = np.array([outside(self.offsets, axes) for axes in self.axes_without])
        return held_out[part, np.arange(len(part))] - outside(self.offsets, self.axes)


def outside(offsets: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """The squared length of what orthonormal `axes` leave of each of the `offsets` [..., moment]."""
    return np.sum((offsets - offsets @ axes @ axes.T) ** 2, -1)


def _parts(runs: int) -> np.ndarray:
    """Shuffled, since a designed study repeats its levels at regular steps."""
    return shuffled(runs) % c.COMPONENT_PARTS
