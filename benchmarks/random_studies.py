"""Simulated studies drawn at random: any size, any strength of signal, and each of a lab's usual troubles."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

KINDS = (
    "plain",
    "rare feature",  # the signal is the share of particles, up to 6%, in which one feature is not zero
    "skew",  # the signal is the skew of one feature
    "few of many features",  # two of 100 or more features carry the signal
    "uneven noise",  # runs are four times as noisy at one end of x1
    "images",  # a run's images differ, and a sample has only one or three
    "dose",  # x1 runs from 0.01 to 1,000, and acts by its logarithm
    "typo",  # one run's x1 is recorded ten times too large
    "odd runs",  # run effects have heavy tails
    "levels",  # every condition is on three to five levels
    "beyond the range",  # unlike samples lie 20% to 50% past the range of x1
    "between levels",  # x1 has two levels and a curved effect, and unlike samples lie between them
    "never varied apart",  # x2 follows x1 in the study, and not in unlike samples
)
SIGNALS = {"none": 0.0, "weak": 0.25, "moderate": 0.7, "strong": 2.0}
CONDITION_COUNTS = (1, 2, 3, 4, 6, 9, 12)
MOST_CELLS = 6_000_000  # runs × particles × features; past this a study gets fewer particles
RUN_SD = 0.15  # of a trait, whose SD among a run's particles is 1


@dataclass
class RandomStudy:
    """A process drawn from `seed`. Give any other field to fix it."""

    seed: int
    kind: str
    signal: str
    runs: int
    conditions: int
    features: int
    particles: int

    @classmethod
    def drawn(cls, seed: int, **fixed: object) -> "RandomStudy":
        rng, kind = np.random.default_rng([seed, 0]), str(fixed.get("kind", KINDS[seed % len(KINDS)]))

        def between(low: float, high: float) -> int:
            return int(np.exp(rng.uniform(np.log(low), np.log(high + 1))))

        # Each trouble needs a study in which it can arise at all.
        runs = between(8, 200)
        features = between({"few of many features": 100, "skew": 5}.get(kind, 1), 300)
        particles = between({"rare feature": 200, "skew": 200, "images": 60}.get(kind, 1), 5000)
        chosen = {
            "kind": kind,
            "signal": str(rng.choice(list(SIGNALS), p=[0.13, 0.25, 0.35, 0.27])),
            "runs": runs,
            "conditions": int(rng.choice(CONDITION_COUNTS[kind == "never varied apart" :])),
            "features": features,
            "particles": min(particles, MOST_CELLS // (runs * features)),
        }
        return cls(seed, **(chosen | fixed))  # type: ignore[arg-type]

    @property
    def names(self) -> list[str]:
        return [f"x{i + 1}" for i in range(self.conditions)]

    @property
    def has_unlike_samples(self) -> bool:
        return self.kind in KINDS[-3:]

    def study(self) -> pd.DataFrame:
        """The runs to train on, a row a particle."""
        rng = np.random.default_rng([self.seed, 2])
        table = self._table(rng, self._design(rng, self.runs), images=None)
        if self.kind == "typo":
            table.loc[table["run"] == f"r{rng.integers(self.runs)}", "x1"] *= 10
        return table

    def samples(self, count: int, unlike: bool = False) -> pd.DataFrame:
        """New runs of the same process, made like the study's or else `unlike` them."""
        rng = np.random.default_rng([self.seed, 3, unlike])
        unit = self._design(rng, count)
        if unlike and self.kind == "beyond the range":
            unit[:, 0] = 0.5 + rng.choice([-1, 1], count) * rng.uniform(0.7, 1.0, count)
        elif unlike and self.kind == "between levels":
            unit[:, 0] = rng.uniform(0.2, 0.8, count)
        elif unlike:
            unit[:, 1] = (unit[:, 0] + rng.uniform(0.3, 0.7, count)) % 1
        return self._table(rng, unit, images=rng.choice([1, 3], count))

    def on_its_scale(self, name: str, values: np.ndarray) -> np.ndarray:
        """A condition's values on the scale on which it acts, and on which errors are scored."""
        return np.log(np.maximum(values, 1e-3)) if self._is_dose(name) else values

    def sd(self, name: str) -> float:
        """A condition's SD on that scale, were it spread evenly over its range."""
        return (
            np.ptp(self.on_its_scale(name, np.array([0.01, 1000] if self._is_dose(name) else [10, 50])))
            / 12**0.5
        )

    def is_inert(self, name: str) -> bool:
        place = self.names.index(name)
        if self.kind in ("rare feature", "skew"):
            return place > 0 or self.signal == "none"
        # Each condition also interacts with the next one.
        return not (
            self._truth["trend"][place].any() or self._truth["cross"][(place + 1) % self.conditions].any()
        )

    def _is_dose(self, name: str) -> bool:
        return (self.kind, name) == ("dose", "x1")

    def _design(self, rng: np.random.Generator, count: int) -> np.ndarray:
        unit = (rng.permuted(np.tile(np.arange(count), (self.conditions, 1)), axis=1).T + 0.5) / count
        if self.kind == "levels":
            levels = 3 + self.seed % 3
            return np.floor(unit * levels) / (levels - 1)
        even, unit = unit, rng.random(unit.shape)
        if self.kind == "between levels":
            unit[:, 0] = even[:, 0].round()
        if self.kind == "never varied apart":
            unit[:, 1] = unit[:, 0]
        return unit

    @cached_property
    def _truth(self) -> dict[str, np.ndarray]:
        """How conditions move the hidden traits, and how the traits make the features."""
        rng = np.random.default_rng([self.seed, 1])
        traits = min(self.features, rng.integers(2, 9))
        loadings = rng.normal(size=(traits, self.features))
        if self.kind == "few of many features":
            traits, loadings = 2, np.eye(self.features)[rng.choice(self.features, 2, replace=False)]
        # x1 always acts; a third of the others are inert.
        strength = rng.uniform(0.3, 1, self.conditions) * (rng.random(self.conditions) > 1 / 3)
        strength[0] = 1
        strength *= SIGNALS[self.signal]

        def effects(scale: float) -> np.ndarray:
            directions = rng.normal(size=(self.conditions, traits))
            return scale * strength[:, None] * directions / np.linalg.norm(directions, axis=1, keepdims=True)

        curvature = 0.6 if self.kind == "between levels" else rng.choice([0, 0.25, 0.6])
        return {
            "trend": effects(1),
            "bend": effects(curvature),
            "cross": effects(curvature / 2),
            "spread": effects(rng.choice([0, 0.15])),
            "steepness": rng.uniform(0.3, 0.5 + 3 * curvature, self.conditions),
            "phase": rng.uniform(-1, 1, self.conditions),
            "loadings": loadings / np.maximum(np.linalg.norm(loadings, axis=0), 1e-9),
            "skewed": rng.choice([0, 0.3, 0.7], self.features),
        }

    def _table(self, rng: np.random.Generator, unit: np.ndarray, images: np.ndarray | None) -> pd.DataFrame:
        counts = np.ceil(self.particles * rng.uniform(0.4, 1, len(unit))).astype(int)
        per_image = max(1, self.particles // 10)
        if self.kind == "images" and images is not None:
            counts = images * per_image
        run = np.repeat(np.arange(len(unit)), counts)
        image = (np.arange(len(run)) - np.repeat(np.cumsum(counts) - counts, counts)) // per_image
        table = pd.DataFrame(self._features(rng, unit, run, image)).add_prefix("f")
        values = 10 + 40 * unit
        if self.kind == "dose":
            values[:, 0] = 10 ** (5 * unit[:, 0] - 2)
        labels = pd.DataFrame(values[run], columns=self.names).assign(run=[f"r{i}" for i in run])
        return pd.concat([labels.assign(image=image + 1) if self.kind == "images" else labels, table], axis=1)

    def _features(
        self, rng: np.random.Generator, unit: np.ndarray, run: np.ndarray, image: np.ndarray
    ) -> np.ndarray:
        truth, x = self._truth, 2 * unit - 1
        loadings, size = truth["loadings"], SIGNALS[self.signal]
        mean = np.tanh(truth["steepness"] * x) / np.tanh(truth["steepness"]) @ truth["trend"]
        mean += np.cos(2.2 * x + truth["phase"]) @ truth["bend"] + x * np.roll(x, 1, 1) @ truth["cross"]
        log_sd = x @ truth["spread"]
        if self.kind in ("rare feature", "skew"):
            mean, log_sd = 0 * mean, 0 * log_sd
        run_sd = np.full((len(x), 1), RUN_SD)
        if self.kind == "uneven noise":
            run_sd *= 2 ** x[:, :1]
        if self.kind == "odd runs":
            run_sd /= np.sqrt(rng.chisquare(3, run_sd.shape) / 3)
        mean += run_sd * rng.normal(size=mean.shape)
        log_sd += 0.3 * run_sd * rng.normal(size=mean.shape)
        # A study of one row a run has measurements of whole runs, such as spectra, which scatter less.
        scatter = 0.2 if self.particles == 1 else 1.0
        traits = mean[run] + scatter * np.exp(log_sd[run]) * rng.normal(size=(len(run), mean.shape[1]))
        if self.kind == "images":
            traits += 0.4 * rng.normal(size=(len(x), image.max() + 1, mean.shape[1]))[run, image]
        own_sd = np.where(loadings.any(0), 0.4, 1.0)  # what no trait explains
        own = scatter * rng.normal(size=(len(run), self.features))
        own += (run_sd * rng.normal(size=(len(x), self.features)))[run]
        scores = traits @ loadings + own_sd * own
        features = np.where(truth["skewed"] > 0, np.exp(truth["skewed"] * scores), scores)
        level = 0.5 + min(1, size / 0.7) * (unit[run, 0] - 0.5)
        if self.kind == "rare feature":
            features[:, -1] = (rng.random(len(run)) < 0.06 * level) * rng.lognormal(size=len(run))
        if self.kind == "skew":  # with the same mean and variance in every run
            normal, lean = rng.normal(size=len(run)), 0.5 * (level - 0.5)
            features[:, -1] = (normal + lean * (normal**2 - 1)) / np.sqrt(1 + 2 * lean**2)
        return features
