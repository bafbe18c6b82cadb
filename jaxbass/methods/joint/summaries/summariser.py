"""From particles to the summaries that the forward model predicts."""

from dataclasses import dataclass

import numpy as np

from jaxbass.basics.errors import InputError
from jaxbass.basics.ragged import Ragged
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.forward.interface import Runs
from jaxbass.methods.joint.forward.linear import independent, linear_columns, residual_sd
from jaxbass.methods.joint.summaries.coordinates import Coordinates
from jaxbass.methods.joint.summaries.directions import Directions, for_particles, for_rows
from jaxbass.methods.joint.summaries.images import ImageEffects
from jaxbass.methods.joint.summaries.products import Products
from jaxbass.methods.joint.summaries.sample_noise import Reserve
from jaxbass.methods.joint.summaries.screening import Screen
from jaxbass.methods.protocol import Training


@dataclass(eq=False)
class Summariser:
    """A run's summaries, as the forward model sees them, are (directions(coordinates) − centre) / scale."""

    coordinates: Coordinates
    directions: Directions
    centre: np.ndarray  # [summary]
    scale: np.ndarray  # [summary]
    reserve: Reserve | None  # None for one row a run
    typical_count: float  # the particles in a run of weight 1
    remainders: np.ndarray  # [run, 3]: each run's, as if it were a new one
    score_centre: (
        np.ndarray
    )  # [feature]: a run's mean scores are about score_centre + summaries @ score_loadings
    score_loadings: np.ndarray  # [summary, feature]
    optimism: np.ndarray | None = None  # [3]: what a new run's remainders have more than the reserve's
    images: ImageEffects | None = None
    products: Products | None = None  # of the runs, for noticing blends

    @classmethod
    def fit(cls, training: Training, components: int | None) -> tuple["Summariser", Runs]:
        """Also returns the training runs, summarised."""
        particles, size = Ragged.of(training.particles), training.size
        screen, many = Screen.of(training.x, training.levels), np.median(particles.counts) >= 2
        if size is not None and not many:
            raise InputError("size needs several particles a run, and most of these runs have one.")
        coordinates = (
            Coordinates.of_particles(particles, size, screen) if many else Coordinates.of_rows(particles)
        )
        placed, tame = coordinates(particles)
        if many:
            choice = for_particles(placed, coordinates, screen, components)
        else:
            columns = linear_columns(training.x, training.levels)
            effects = columns[:, independent(columns)]
            choice = for_rows(placed, effects, screen, components)
        directions, y, remainders, optimism, means = choice
        runs = Runs(training.x, y - y.mean(0), np.ones(len(y)), training.levels, training.seed)
        reserve = images = None
        if many:
            reserve = Reserve.of(placed, None if size is None else particles.values[tame, size], directions)
            runs = runs._replace(weights=_weights(runs, placed.counts, reserve, directions))
        if many and training.images is not None:
            images = ImageEffects.fit(placed, np.concatenate(training.images)[tame], directions)
        scale = residual_sd(runs)
        runs = runs._replace(y=runs.y / scale)
        scores = means if coordinates.loadings is None else means @ coordinates.loadings
        summariser = cls(
            coordinates=coordinates,
            directions=directions,
            centre=y.mean(0),
            scale=scale,
            reserve=reserve,
            typical_count=1 / np.mean(runs.weights / placed.counts),
            remainders=remainders * [1, many, many],
            score_centre=coordinates.centre + scores.mean(0),
            score_loadings=np.linalg.lstsq(runs.y, scores - scores.mean(0))[0],
            optimism=np.maximum(optimism, 0) * many,
            images=images,
            products=Products.of_study(placed) if many else None,
        )
        return summariser, runs


def _weights(runs: Runs, counts: np.ndarray, reserve: Reserve, directions: Directions) -> np.ndarray:
    """A run of n particles has noise Σ + W / n. A weight stands in for that, by W's share of the variance."""
    if counts.min() == counts.max():
        return np.ones(len(counts))
    drawn = reserve.most_drawn
    sampling = np.diag(reserve.resampled(directions, drawn).covariance) * drawn * np.mean(1 / counts)
    share = np.mean(np.minimum(sampling / residual_sd(runs) ** 2, c.LARGEST_SAMPLING_SHARE))
    weights = 1 / (1 - share + share / counts / np.mean(1 / counts))
    return weights / weights.mean()
