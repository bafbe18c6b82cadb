"""Running folds on this machine's devices, in batches that bound the memory in use."""

import time
from collections.abc import Callable, Generator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from jaxbass import runtime
from jaxbass.calibration.inference import infer_many
from jaxbass.calibration.training import train_many
from jaxbass.evaluation.methods import BASELINES
from jaxbass.evaluation.plan import Plan, Task
from jaxbass.evaluation.ratios import fold_ratios
from jaxbass.evaluation.tables import FoldResult
from jaxbass.study.sample import Sample

Finished = Generator[tuple[Task, FoldResult], None, None]

# What an emulator or a posterior holds while its batch is in flight, besides copies of the particles.
BYTES_A_FOLD = 40e6
COPIES_OF_PARTICLES = 2
# A batch's folds are saved when it ends. The first is small, since nothing yet tells how long a fold takes.
SECONDS_A_BATCH, FIRST_BATCH = 45, 20


def run_tasks(plan: Plan, tasks: Sequence[Task], device: str | None) -> Finished:
    """Yield each task's result as soon as its batch is done."""
    with runtime.using(device):
        size = runtime.batch_size(
            BYTES_A_FOLD + COPIES_OF_PARTICLES * sum(p.nbytes for p in plan.study.particles)
        )
    for (method, conditions, _), alike in groupby(tasks, lambda task: _kind(plan, task)):
        if method in BASELINES or not set(conditions) & set(plan.unknown):
            for task in alike:
                with runtime.using(device):
                    result = _run_directly(plan, task)
                yield task, result
            continue
        yield from _in_timed_batches(partial(_run_emulators, plan, size, device), list(alike), size)


def _in_timed_batches(
    run: Callable[[list[Task]], list[FoldResult]], tasks: list[Task], most: int
) -> Finished:
    """Batches of at most `most` folds, which are halved or doubled to take about `SECONDS_A_BATCH`."""
    size = runtime.even_size(len(tasks), min(most, FIRST_BATCH))
    while tasks:
        batch, tasks, start = tasks[:size], tasks[size:], time.monotonic()
        results = run(batch)
        spare = SECONDS_A_BATCH / max(time.monotonic() - start, 1e-3)
        yield from zip(batch, results, strict=True)
        size = int(np.clip(size * 2 ** np.floor(np.log2(spare)), 1, most))


def _kind(plan: Plan, task: Task) -> tuple[str, list[str], dict[str, list[str]]]:
    """What the tasks of one batch must share."""
    study = plan.training_study(task.fold)
    return task.method, study.conditions, study.levels


def _run_directly(plan: Plan, task: Task) -> FoldResult:
    """A baseline's fold, or one whose training runs vary in nothing that is unknown."""
    from jaxbass.evaluation import baselines

    study, result = plan.training_study(task.fold), FoldResult()
    every_case, score = plan.cases(task.fold, study), plan.scorer(study)
    for cut in plan.cuts:
        cases = [case for case in every_case if case.cut == cut]
        posteriors: Sequence[Any] = [None] * len(cases)
        if set(study.conditions) & set(plan.unknown):
            # Trained on samples of the same size, a regressor knows how noisy their summaries are.
            runs = zip(task.fold.training, study.particles, strict=True)
            parts = [plan.cut_down(run, Sample(particles), cut).particles for run, particles in runs]
            summaries = baselines.summarise(study.particles, parts, [case.sample.particles for case in cases])
            knowns, seed = [case.known for case in cases], plan.training_seed(task.fold)
            posteriors = baselines.predict_directly(task.method, study, summaries, knowns, seed)
        for case, posterior in zip(cases, posteriors, strict=True):
            result.add(score, task.method, case, posterior, "CPU")
    return result


def _run_emulators(plan: Plan, most: int, device: str | None, tasks: list[Task]) -> list[FoldResult]:
    """The tasks' results, with at most `most` samples in flight."""
    method = tasks[0].method
    studies = [plan.training_study(task.fold) for task in tasks]
    training, calibration = plan.split_options(method, studies[0])
    seeds = [plan.training_seed(task.fold) for task in tasks]
    results, scorers = [FoldResult() for _ in tasks], list(map(plan.scorer, studies))
    waiting = [(i, case) for i, task in enumerate(tasks) for case in plan.cases(task.fold, studies[i])]
    size = runtime.even_size(len(waiting), most)
    sampled: list[list[Any]] = [[] for _ in tasks]
    with runtime.using(device):
        emulators, name = train_many(studies, method, seeds=seeds, **training), runtime.describe_device()
        for batch in (waiting[start : start + size] for start in range(0, len(waiting), size)):
            posteriors, found = infer_many(
                [emulators[i] for i, _ in batch],
                [case.sample for _, case in batch],
                [case.known for _, case in batch],
                seeds=[case.seed for _, case in batch],
                **calibration,
            )
            for (i, case), posterior, inference in zip(batch, posteriors, found, strict=True):
                results[i].add(scorers[i], method, case, posterior, name)
                sampled[i] += [(case, inference.explored)] * plan.ratios
        for i, result in enumerate(results if plan.ratios else []):
            result.ratios = fold_ratios(plan, method, emulators[i], sampled[i], calibration)
    return results
