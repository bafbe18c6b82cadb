"""Do likelihood ratios mean what they say? Held-out runs against their own recipes and others', by Cllr.

On the simulator it also makes new recipes three times each. Those replicates test `same_conditions` against
the two-level normal model, and `calibrate_together` against one run alone. With --studies it runs on the
public studies of yeast and bubbles as well.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import jaxbass
from experiments.public_studies import PUBLIC_STUDIES
from experiments.shared import Setting, Source, Tables, Trial, main
from jaxbass import runtime
from jaxbass.calibration.questions.asking import Asking, explore
from jaxbass.calibration.questions.ratios import bounded
from jaxbass.calibration.scores import ratio_scores
from jaxbass.inverse.evidence import log_ratios_of_pairs
from jaxbass.simulation.truth import BOUNDS, TrueProcess

FOLDS, LEVEL = 5, 0.9
RECIPES, COPIES, PARTICLES = 20, 3, 300
TIPPETT_POINTS = 100


def trials(setting: Setting) -> Iterator[Trial]:
    for seed, source in setting.sources.items():
        labels = {"study": "your study" if source.files else "simulated"}
        yield setting.trial(seed, source, labels, work=weigh_held_out, known=[], folds=FOLDS)
        if not source.files:
            size = {"recipes": 2 if setting.quick else RECIPES}
            yield setting.trial(seed, source, labels, work=try_replicates, known=[], **size)
    for name in ("yeast", "bubbles") if setting.studies else ():
        public = PUBLIC_STUDIES[name]
        if (file := setting.studies / public.file).exists():
            source = Source((str(file),), {"conditions": list(public.conditions)})
            seed = min(setting.sources)
            yield setting.trial(seed, source, {"study": name}, work=weigh_held_out, known=[], folds=FOLDS)


def weigh_held_out(study: jaxbass.Study, **options: Any) -> pd.DataFrame:
    return jaxbass.evaluate(study, ratios=True, **options).ratios


def make_runs(process: TrueProcess, rng: np.random.Generator, recipes: int, copies: int, size: int) -> Any:
    """A table of random recipes, each made several times. Run 'r2.1' is the second copy of recipe 2."""
    unit = np.repeat(rng.random((recipes, len(BOUNDS))), copies, axis=0)
    solid = np.repeat(rng.random(recipes) < 1 / 3, copies)
    low, high = np.array(list(BOUNDS.values())).T
    design = pd.DataFrame(low + unit * (high - low), columns=list(BOUNDS))
    design["feed"] = np.where(solid, "solid", "solution")
    design["recipe"], design["copy"] = np.divmod(design.index, copies)
    design["run"] = "r" + design["recipe"].astype(str) + "." + design["copy"].astype(str)
    run = np.repeat(design.index, size).to_numpy()
    return design.loc[run].reset_index(drop=True).assign(**process.features(unit, solid, run, 1.0, rng, rng))


def try_replicates(like: jaxbass.Study, seed: int, recipes: int, device: str | None, **options: Any) -> Any:
    """Train on a study of `like`'s shape, and put the two questions about replicates to new recipes."""
    rng, size = np.random.default_rng(seed), options.get("particles") or PARTICLES
    process = TrueProcess(*rng.spawn(2))
    twice = make_runs(process, rng, len(like.design), 2, size)
    once, new = twice[twice["copy"] == 0], make_runs(process, rng, recipes, COPIES, size)
    study = jaxbass.Study(once, conditions=like.conditions, features=like.features)
    emulator = jaxbass.train(study, seed=seed, forward=options.get("forward"), device=device)
    emulator.measure_record = None  # no answer here is judged by its warnings about the track record
    runs = dict(list(new.groupby("run", sort=False)))
    asking = Asking(emulator, seed=seed, device=device)
    queries = [asking.query(asking.read(run).sample) for run in runs.values()]
    with runtime.using(device):
        logs = {"joint": list(log_ratios_of_pairs(explore(asking.likelihoods(queries), queries)).values())}
    logs["two-level normal"] = two_level(once, new, like.features, within="particles")
    logs["two-level normal, from twice the runs"] = two_level(twice, new, like.features, within="replicates")
    same = [a // COPIES == b // COPIES for a, b in combinations(range(len(runs)), 2)]
    pairs = [
        pd.DataFrame(
            {
                "method": name,
                "question": "pair",
                "same": same,
                "log10_ratio": bounded(np.array(each), len(study.design)),
            }
        )
        for name, each in logs.items()
    ]
    return pd.concat([*pairs, *_intervals(emulator, new, seed, device)], ignore_index=True)


def _intervals(emulator: jaxbass.Emulator, new: pd.DataFrame, seed: int, device: str | None) -> Iterator[Any]:
    for _, made in new.groupby("recipe"):
        for count in (1, COPIES):
            chosen = made[made["copy"] < count]
            posterior = emulator.calibrate_together(chosen, sample="run", seed=seed, device=device)
            found = posterior.summary(LEVEL)
            truth, sd = made[found.index].iloc[0], emulator.design[found.index].std()
            yield pd.DataFrame(
                {
                    "replicates": count,
                    "coverage": truth.between(found["lower"], found["upper"]).astype(float),
                    "width_over_sd": (found["upper"] - found["lower"]) / sd,
                    "error_over_sd": (found["estimate"] - truth).abs() / sd,
                    "said_to_disagree": float(not posterior.diagnostics.get("replicates_agree", True)),
                }
            ).reset_index(names="condition")


def two_level(training: pd.DataFrame, new: pd.DataFrame, features: list[str], within: str) -> list[float]:
    """Log ratios for all pairs of new runs, by Aitken and Lucy's (2004) normal model of their mean scores.

    The variance within a source is that of sampling its "particles", as usual, or that of its "replicates".
    """

    def scores(table: pd.DataFrame) -> pd.DataFrame:
        ranks = {name: np.searchsorted(np.sort(training[name]), table[name]) for name in features}
        return pd.DataFrame(ranks, table.index).add(0.5).div(len(training) + 1).apply(stats.norm.ppf)

    particles = scores(training)
    runs = particles.groupby([training["recipe"], training["copy"]])
    means = runs.mean()
    if within == "particles":
        noise = (particles - runs.transform("mean")).cov().to_numpy() / runs.size().mean()
    else:
        noise = means.groupby("recipe").diff().cov().to_numpy() / 2
    # The sum and the difference of two runs are independent. One source changes only their variances.
    sizes, axes = np.linalg.eigh(means.cov().to_numpy() - noise)
    between = axes * np.maximum(sizes, 0) @ axes.T
    y = (scores(new).groupby(new["run"], sort=False).mean() - means.mean()).to_numpy()
    first, second = np.array(list(combinations(y, 2))).transpose(1, 0, 2) / np.sqrt(2)
    densities = [stats.multivariate_normal(cov=noise + times * between).logpdf for times in (0, 1, 2)]
    one = densities[0](first - second) + densities[2](first + second)
    return list(one - densities[1](first - second) - densities[1](first + second))


def table_names(setting: Setting) -> list[str]:
    simulated = not next(iter(setting.sources.values())).files
    return ["likelihood_ratios", "likelihood_ratios_tippett", *["likelihood_ratios_replicates"] * simulated]


def tables(rows: pd.DataFrame) -> Tables:
    ratios, shares = rows.dropna(subset="log10_ratio"), (np.arange(TIPPETT_POINTS) + 0.5) / TIPPETT_POINTS
    scores = ratios.groupby(["study", "seed"], sort=False)[list(ratios)].apply(ratio_scores)
    curves = ratios.groupby(["study", "method", "question", "same"], sort=False)["log10_ratio"]
    found = {
        "likelihood_ratios": scores.droplevel(-1).reset_index(),
        "likelihood_ratios_tippett": curves.quantile(shares).droplevel(-1).reset_index(),
    }
    if "replicates" in rows:
        columns = ["coverage", "width_over_sd", "error_over_sd", "said_to_disagree"]
        means = rows.groupby(["seed", "condition", "replicates"])[columns].mean()
        found["likelihood_ratios_replicates"] = means.reset_index()
    return found


if __name__ == "__main__":
    main("likelihood_ratios")
