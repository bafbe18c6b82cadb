"""Running folds on this machine's devices, in batches that bound the memory in use."""

from collections.abc import Generator, Sequence
from itertools import groupby
from typing import Any, TypeVar

from jaxbass import runtime
from jaxbass.calibration.inference import calibrate_many
from jaxbass.calibration.training import train_many
from jaxbass.evaluation.methods import BASELINES
from jaxbass.evaluation.plan import Plan, Task
from jaxbass.evaluation.ratios import fold_ratios
from jaxbass.evaluation.tables import FoldResult
from jaxbass.study.sample import Sample

Item = TypeVar("Item")
Finished = Generator[tuple[Task, FoldResult], None, None]

# What an emulator or a posterior holds while its batch is in flight, besides copies of the particles.
BYTES_A_FOLD = 40e6
COPIES_OF_PARTICLES = 2


def run_tasks(plan: Plan, tasks: Sequence[Task], device: str | None) -> Finished:
    """Yield each task's result as soon as its batch is done."""
    with runtime.using(device):
        size = runtime.batch_size(
            BYTES_A_FOLD + COPIES_OF_PARTICLES * sum(p.nbytes for p in plan.study.particles)
        )
        name = runtime.describe_device()
    for (method, conditions, _), alike in groupby(tasks, lambda task: _kind(plan, task)):
        if method in BASELINES or not set(conditions) & set(plan.unknown):
            for task in alike:
                with runtime.using(device):
                    result = _run_directly(plan, task)
                yield task, result
            continue
        for batch in _batches(list(alike), size):
            with runtime.using(device):
                results = _run_emulators(plan, batch, size, name)
            yield from zip(batch, results, strict=True)


def _kind(plan: Plan, task: Task) -> tuple[str, list[str], dict[str, list[str]]]:
    """What the tasks of one batch must share."""
    study = plan.training_study(task.fold)
    return task.method, study.conditions, study.levels


def _batches(items: list[Item], most: int) -> list[list[Item]]:
    """As few batches as will do, of even size, so that a device compiles for few shapes."""
    count = -(-len(items) // most)
    size = -(-len(items) // count)
    return [items[start : start + size] for start in range(0, len(items), size)]


def _run_directly(plan: Plan, task: Task) -> FoldResult:
    """A baseline's fold, or one whose training runs vary in nothing that is unknown."""
    from jaxbass.evaluation import baselines

    study, result = plan.training_study(task.fold), FoldResult()
    every_case = plan.cases(task.fold, study)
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
            result.add(plan, task, case, posterior, "CPU")
    return result


def _run_emulators(plan: Plan, tasks: list[Task], size: int, device: str) -> list[FoldResult]:
    method = tasks[0].method
    studies = [plan.training_study(task.fold) for task in tasks]
    training, calibration = plan.split_options(method, studies[0])
    seeds = [plan.training_seed(task.fold) for task in tasks]
    emulators = train_many(studies, method, seeds=seeds, **training)
    results = [FoldResult() for _ in tasks]
    waiting = [(i, case) for i, task in enumerate(tasks) for case in plan.cases(task.fold, studies[i])]
    for batch in _batches(waiting, size):
        posteriors = calibrate_many(
            [emulators[i] for i, _ in batch],
            [case.sample for _, case in batch],
            [case.known for _, case in batch],
            seeds=[case.seed for _, case in batch],
            **calibration,
        )
        for i, case in batch:
            results[i].add(plan, tasks[i], case, posteriors.pop(0), device)
    for i, result in enumerate(results if plan.ratios else []):
        cases = [case for fold, case in waiting if fold == i]
        result.ratios = fold_ratios(plan, method, emulators[i], cases, calibration)
    return results
