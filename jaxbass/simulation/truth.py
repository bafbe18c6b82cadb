"""The simulator's truth: how conditions move the hidden traits of particles, and traits their features."""

import numpy as np

BOUNDS = {
    "x1": (10.0, 50.0),
    "x2": (0.5, 3.0),
    "x3": (20.0, 80.0),
    "x4": (25.0, 65.0),
    "x5": (0.1, 0.9),
    "x6": (5.0, 35.0),
    "x7": (1.0, 60.0),
    "x8": (200.0, 800.0),
    "x9": (-1.0, 1.0),
}
# How far a condition moves the traits' means, and their log SDs, from its middle to either bound.
_ON_MEAN = np.array([0.9, 0.9, 0.0, 0.9, 0.38, 0.3, 0.03, 0.03, 0.12])
_ON_SPREAD = np.array([0.1, 0.0, 0.0, 0.1, 0.0, 0.12, 0.01, 0.01, 0.16])
_FEED_SHIFT = 0.7
_RUN_SD_MEAN = 0.15
_RUN_SD_SPREAD = 0.06
_TRAITS = 8
_MEASUREMENT_SD = 0.3
_OUTLINE_POINTS = 32
_TEXTURE_POINTS = 16

# Each feature's median and its SD on the log scale; for the fractions, on the log-odds scale.
_SIZES = {
    "area": (40.0, 0.8),
    "convex_area": (46.0, 0.8),
    "perimeter": (27.0, 0.45),
    "ecd": (7.0, 0.4),
    "major_axis": (9.5, 0.45),
    "minor_axis": (5.5, 0.4),
}
_FRACTIONS = {
    "aspect_ratio": (0.6, 0.7),
    "circularity": (0.7, 0.8),
    "roundness": (0.6, 0.7),
    "solidity": (0.9, 0.7),
    "convexity": (0.92, 0.6),
    "extent": (0.68, 0.5),
}
_TEXTURES = {
    "shade_mean": (110.0, 0.2),
    "shade_sd": (18.0, 0.4),
    "gradient_mean": (6.0, 0.45),
    "gradient_sd": (3.0, 0.5),
    "contrast": (0.8, 0.6),
    "entropy": (4.5, 0.15),
    "edge_density": (0.12, 0.5),
    "roughness": (1.5, 0.55),
}
FEATURES = _SIZES | _FRACTIONS | _TEXTURES


class TrueProcess:
    """One draw of the true surfaces. They are made of sines and tanh, so no spline fits them exactly."""

    def __init__(self, rng: np.random.Generator, mixing_rng: np.random.Generator) -> None:
        self._mean = _Surface(rng, _ON_MEAN)
        self._spread = _Surface(rng, _ON_SPREAD)
        self._feed = _FEED_SHIFT * _directions(rng, 1)[0]
        self._loadings = _loadings(mixing_rng)

    def features(
        self,
        unit: np.ndarray,
        solid: np.ndarray,
        run: np.ndarray,
        run_effect: float,
        run_rng: np.random.Generator,
        rng: np.random.Generator,
    ) -> dict[str, np.ndarray]:
        """The features of particles from the runs `run`, given each run's conditions on the unit cube."""
        off_mean, off_spread = run_effect * run_rng.standard_normal((2, len(unit), _TRAITS))
        mean = self._mean(unit) + np.outer(solid - 0.5, self._feed) + _RUN_SD_MEAN * off_mean
        spread = np.exp(self._spread(unit) + _RUN_SD_SPREAD * off_spread)
        traits = mean[run] + spread[run] * rng.standard_normal((len(run), _TRAITS))
        scores = self._loadings @ traits.T + _MEASUREMENT_SD * rng.standard_normal((len(FEATURES), len(run)))
        return {name: _skewed(name, score) for name, score in zip(FEATURES, scores, strict=True)}

    def curves(
        self, unit: np.ndarray, run: np.ndarray, run_effect: float, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """Outlines, whose five lobes deepen with x3, and texture profiles, which fade faster with x5."""
        x3, x5 = 2 * unit[:, [2, 4]].T - 1
        lobes, fade = np.sin([x3, x5]) + 0.15 * run_effect * rng.standard_normal((2, len(unit)))
        kinds = {"outline": _outlines(rng, 0.6 * lobes[run]), "texture": _textures(rng, 0.3 * fade[run])}
        return {f"{kind}_{at:02}": point for kind in kinds for at, point in enumerate(kinds[kind].T)}


class _Surface:
    """A smooth map from conditions to traits: a bent trend for each condition, and a few interactions."""

    _PAIRS = np.array([(0, 1), (0, 3), (1, 4), (3, 5)]).T

    def __init__(self, rng: np.random.Generator, strength: np.ndarray) -> None:
        count = len(strength)
        self._trend = strength[:, None] * _directions(rng, count)
        self._bend = 0.3 * strength[:, None] * _directions(rng, count)
        self._cross = 0.4 * np.sqrt(strength[self._PAIRS].prod(axis=0))[:, None] * _directions(rng, 4)
        self._steepness = rng.uniform(0.6, 1.4, count)
        self._phase = rng.uniform(-1, 1, count)

    def __call__(self, unit: np.ndarray) -> np.ndarray:
        x = 2 * unit - 1
        trend = np.tanh(self._steepness * x) / np.tanh(self._steepness)
        bend = np.cos(2.2 * x + self._phase) - 0.37 * np.cos(self._phase)  # averages zero over the range
        return trend @ self._trend + bend @ self._bend + np.sin(x[:, self._PAIRS].prod(axis=1)) @ self._cross


def _directions(rng: np.random.Generator, count: int) -> np.ndarray:
    return _unit_rows(rng.standard_normal((count, _TRAITS)))


def _unit_rows(matrix: np.ndarray) -> np.ndarray:
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


def _loadings(rng: np.random.Generator) -> np.ndarray:
    """[feature, trait]. Sizes lean hard on one trait, and fractions and textures less so on one each."""
    loadings = _directions(rng, len(FEATURES))
    family = np.repeat([0, 1, 2], [len(_SIZES), len(_FRACTIONS), len(_TEXTURES)])
    loadings[np.arange(len(FEATURES)), family] += np.array([2.5, 0.8, 0.5])[family]
    return _unit_rows(loadings)


def _skewed(name: str, score: np.ndarray) -> np.ndarray:
    median, sd = FEATURES[name]
    factor = np.exp(sd * score)
    return median * factor / (1 - median + median * factor) if name in _FRACTIONS else median * factor


def _outlines(rng: np.random.Generator, lobes: np.ndarray) -> np.ndarray:
    """Radius over mean radius, [particle, angle], each particle turned at random."""
    orders = np.arange(2, 8)
    depth = 0.16 / orders * np.exp(0.4 * rng.standard_normal((len(lobes), len(orders))))
    depth[:, orders == 5] *= np.exp(lobes)[:, None]
    waves = depth * np.exp(2j * np.pi * rng.random(depth.shape))
    angles = 2 * np.pi * np.arange(_OUTLINE_POINTS) / _OUTLINE_POINTS
    radii = np.exp((waves @ np.exp(1j * np.outer(orders, angles))).real)
    radii *= np.exp(0.005 * rng.standard_normal(radii.shape))
    return radii / radii.mean(axis=1, keepdims=True)


def _textures(rng: np.random.Generator, fade: np.ndarray) -> np.ndarray:
    """Correlation of shade against distance, [particle, distance]."""
    distance = np.arange(1, _TEXTURE_POINTS + 1) / _TEXTURE_POINTS
    rate, shape = np.exp(np.array([[0.35], [0.15]]) * rng.standard_normal((2, len(fade))))[..., None]
    profile = np.exp(-((2.5 * rate * np.exp(fade)[:, None] * distance) ** shape))
    return profile + 0.02 * rng.standard_normal(profile.shape)
