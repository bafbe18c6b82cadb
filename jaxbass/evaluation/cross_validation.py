"""Cross-validation: hold runs out, infer their conditions from the rest, and score the answers."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from jaxbass.basics.checks import check_count, check_level
from jaxbass.basics.errors import InputError
from jaxbass.basics.names import as_list, listing, match_name
from jaxbass.calibration.background import Background, study_name
from jaxbass.calibration.strays import find_strays
from jaxbass.calibration.training import FEWEST_TRAINING_RUNS
from jaxbass.evaluation.checkpoint import Checkpoint
from jaxbass.evaluation.cluster import run_on_cluster
from jaxbass.evaluation.folds import Groups, gaps_in_training, group_runs, make_folds
from jaxbass.evaluation.methods import BASELINES, options_by_method
from jaxbass.evaluation.plan import Alter, Plan, Task, held_out_samples
from jaxbass.evaluation.result import Evaluation
from jaxbass.evaluation.running import run_tasks
from jaxbass.evaluation.slurm import Slurm
from jaxbass.evaluation.tables import FoldResult, tabulate
from jaxbass.study.design import FEWEST_RUNS
from jaxbass.study.study import Study


def evaluate(
    study: Study,
    method: str | Sequence[str] = "joint",
    *,
    known: str | Sequence[str] | None = (),
    by: str | None = None,
    folds: int | None = None,
    groups: Groups | None = None,
    level: float = 0.95,
    seed: int = 0,
    particles: int | Sequence[int] | None = None,
    alter: Alter | None = None,
    ratios: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
    slurm: Slurm | Mapping[str, Any] | None = None,
    device: str | None = None,
    progress: bool = False,
    **options: Any,
) -> Evaluation:
    """Infer each run's conditions from the other runs alone, and score the answers against the truth.

    Args:
        method: "joint", "particle", "product", a baseline ("ridge", "extra_trees", "gp"), or a list of them.
        known: conditions whose true value is given at calibration.
        by: a condition within each of whose levels to train apart. It is then known.
        folds: hold runs out in this many folds, in place of one a run.
        groups: runs to hold out together: those that share a condition or a list of conditions, or a
            mapping from run to group.
        level: the probability of the intervals.
        particles: cut each held-out sample down to this many random particles, or to each of a list.
        alter: a function from DataFrame to DataFrame that changes each held-out sample, before any cut.
        ratios: also score the likelihood ratios of `weigh` and, where replicates are held out together, of
            `same_conditions`.
        checkpoint: a folder to save each finished fold in, so that the same call resumes.
        slurm: a `Slurm`, or a dict of its settings, to run the folds as a job array.
        options: those of `train` and `calibrate`. Each goes to the methods that take it.

    >>> import jaxbass
    >>> study = jaxbass.Study(jaxbass.simulate(runs=30, particles=40), conditions=["feed", "x1", "x2"])
    >>> evaluate(study, "ridge", known=["feed"], folds=5).predictions.shape
    (60, 7)
    """
    if not isinstance(study, Study):
        raise InputError(f"evaluate takes a Study, not a {type(study).__name__}.")
    check_level(level)
    seed = check_count("seed", seed, 0)
    folds = None if folds is None else check_count("folds", folds, 2)
    cluster = None if slurm is None else Slurm.of(slurm)
    by = None if by is None else match_name(by, study.conditions, "condition")
    given = _given(study, known, by)
    group_of = group_runs(study.design, groups, study.left_out)
    by_method = options_by_method(method, options)
    if ratios and set(by_method) <= set(BASELINES):
        raise InputError(
            f"{listing(by_method)} gives no likelihood ratios; add the method joint or particle."
        )
    fewest = FEWEST_RUNS if set(by_method) <= set(BASELINES) else FEWEST_TRAINING_RUNS
    splits = make_folds(study.design, group_of, by, folds, seed, fewest)
    samples = held_out_samples(study, alter)
    plan = Plan(study, samples, by_method, given, _cuts(particles), level, seed, bool(ratios))
    plan.check_beliefs()

    tasks = [Task(name, fold) for name in by_method for fold in splits]
    results = _complete(plan, tasks, Checkpoint(checkpoint, plan), cluster, device, progress)

    fold_of = {run: number for number, fold in enumerate(splits, 1) for run in fold.held_out}
    several_cuts = isinstance(particles, Sequence | np.ndarray)
    details, probabilities, diagnostics, weighed = tabulate(plan, results, group_of, fold_of, several_cuts)
    record = {
        "method": list(by_method),
        "known": [name for name in given if name != by],
        "by": by,
        "folds": folds,
        "groups": groups,
    }
    record |= {"level": level, "seed": seed, "particles": particles, "alter": alter}
    record |= {"ratios": True} if ratios else {}
    record |= {name: value for taken in by_method.values() for name, value in taken.items()}
    record |= {"device": ", ".join(diagnostics["device"].unique())}
    notes = gaps_in_training(study, splits, by) + [stray.sentence(False) for stray in find_strays(study)]
    if logged := [name for name in study.log if name not in given]:
        notes.append(f"Errors and widths of {listing(logged)} are on a log scale, in powers of ten.")
    units = {name: unit for name, unit in study.units.items() if name in study.conditions}
    result = Evaluation.of(details, probabilities, diagnostics, _as_data(record), notes, units)
    result.ratios = weighed
    result.background = Background.of(study_name(study), study.design, study.features, study.units)
    return result


def _given(study: Study, known: str | Sequence[str] | None, by: str | None) -> list[str]:
    """The conditions that are not to be inferred, in the study's order."""
    if isinstance(known, Mapping):
        raise InputError(
            f"Here known takes names, as in {list(known)}: each run is given its own true value."
        )
    names = [match_name(name, study.conditions, "condition") for name in (*as_list(known), *as_list(by))]
    if set(names) == set(study.conditions):
        raise InputError(f"Every condition is known ({listing(study.conditions)}), so none is left to infer.")
    return [name for name in study.conditions if name in names]


def _cuts(particles: int | Sequence[int] | None) -> list[int | None]:
    if particles is None:
        return [None]
    counts = list(particles) if isinstance(particles, Sequence | np.ndarray) else [particles]
    if not counts:
        raise InputError("particles must be a count or a list of counts, not an empty list.")
    return [*sorted({check_count("particles", count, 1) for count in counts})]


def _complete(
    plan: Plan,
    tasks: list[Task],
    checkpoint: Checkpoint,
    slurm: Slurm | None,
    device: str | None,
    progress: bool,
) -> list[FoldResult]:
    """Every task's result: from the checkpoint where it is there, and otherwise by running it."""
    results = checkpoint.load(tasks)
    left = [task for task in tasks if task not in results]
    if slurm is None:
        finished = checkpoint.saving(run_tasks(plan, left, device))
    else:
        finished = run_on_cluster(slurm, plan, left, device, checkpoint)
    bar = tqdm(total=len(tasks), initial=len(results), desc="Evaluating", unit="fold", disable=not progress)
    with bar, closing(finished):
        for task, result in finished:
            results[task] = result
            bar.update()
    return [results[task] for task in tasks]


def _as_data(value: Any) -> Any:
    """`value` as plain data that can be saved and printed; code is recorded by its name."""
    if isinstance(value, Mapping | pd.Series):
        return {str(key): _as_data(item) for key, item in value.items()}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Sequence | np.ndarray):
        return [_as_data(item) for item in value]
    if hasattr(value, "dist"):
        arguments = [*map(str, value.args), *(f"{name}={given}" for name, given in value.kwds.items())]
        return f"{value.dist.name}({', '.join(arguments)})"
    return getattr(value, "__name__", str(value))
