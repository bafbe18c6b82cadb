"""What it does to a sample's summaries that its particles come from few images.

Particles from one image are more alike than particles from one run. To measure that, each training image is
summarised, and so is a group of the same size drawn from the whole run. The difference is the images' effect.
"""

from typing import NamedTuple

import numpy as np

from jaxbass.basics.ragged import Ragged, thinned
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.summaries.directions import Directions, Summarised


class ImageEffects(NamedTuple):
    """What a sample of one image has, and one of very many has not."""

    bias: np.ndarray  # [summary]
    covariance: np.ndarray  # [summary, summary]
    remainders: np.ndarray  # [image, 3]: draws of what is added to them
    usual_concentration: float  # of the training runs, whose share of the effect the emulator has learned
    usual_particles: float  # in an image

    @classmethod
    def fit(cls, runs: Ragged, images: np.ndarray, directions: Directions) -> "ImageEffects | None":
        """`images` labels each particle within its run. None if the images differ no more than by chance."""
        run = runs.each_row(np.arange(len(runs.counts)))
        _, image, sizes = np.unique(
            run * (images.max() + 1) + images, return_inverse=True, return_counts=True
        )
        run_of = np.zeros(len(sizes), int)
        run_of[image] = run
        fractions = sizes / runs.counts[run_of]
        chosen = thinned(np.flatnonzero(fractions < 1), c.MOST_IMAGES)
        if len(chosen) < c.FEWEST_IMAGES:
            return None
        rows = Ragged(np.argsort(image, kind="stable"), sizes).thinned(
            c.MOST_OF_AN_IMAGE * np.isin(np.arange(len(sizes)), chosen)
        )
        shuffled = np.lexsort((np.random.default_rng(0).random(len(run)), run))
        own, mixed = (
            directions(Ragged(runs.values[each], rows.counts[chosen]))
            for each in (rows.values, shuffled[rows.values])
        )
        whole, others = directions(runs).values[run_of[chosen]], 1 - fractions[chosen, None]

        def scatter(groups: Summarised) -> np.ndarray:
            offsets = groups.values - whole
            offsets = (offsets - offsets.mean(0)) / np.sqrt(others)  # an image is part of its own run
            return offsets.T @ offsets / len(offsets)

        by_chance = scatter(mixed)
        root = np.linalg.cholesky(by_chance + np.diag(1e-6 * np.diag(by_chance) + 1e-12))
        ratios, axes = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, scatter(own)).T))
        # By chance, a log ratio of two variances has an SD of 2 / √images.
        if np.log(ratios[-1] + 1e-300) < 2 * (1 + np.sqrt(2 * len(ratios))) / np.sqrt(len(chosen)):
            return None
        effect = root @ axes * np.sqrt(np.maximum(ratios - 1, 0))
        return cls(
            bias=np.mean((own.values - mixed.values) / others, 0),
            covariance=effect @ effect.T,
            remainders=np.maximum(np.sort(own.remainders, 0) - np.sort(mixed.remainders, 0), 0)
            / others.mean(),
            usual_concentration=float(np.sum(fractions**2) / len(runs.counts)),
            usual_particles=float(sizes @ sizes / sizes.sum()),
        )

    def excess(self, count: int, images: np.ndarray | None) -> float:
        """A sample's concentration, Σ (an image's share of the particles)², less the usual one.

        A sample that does not name its images is taken to have images of the usual size.
        """
        own = (
            min(1, self.usual_particles / count)
            if images is None
            else np.sum((np.bincount(images) / count) ** 2)
        )
        return float(own - self.usual_concentration)
