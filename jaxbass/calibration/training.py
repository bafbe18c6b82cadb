"""Learning an emulator from a study."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from jaxbass import runtime
from jaxbass.basics.checks import check_count
from jaxbass.basics.errors import InputError
from jaxbass.basics.names import match_name
from jaxbass.basics.progress import reporting
from jaxbass.basics.ragged import thinned
from jaxbass.calibration import track_record
from jaxbass.calibration.background import study_name
from jaxbass.calibration.emulator import Emulator
from jaxbass.calibration.inference import calibrate_many
from jaxbass.calibration.measurement.kept import KeptRuns
from jaxbass.calibration.posterior import Posterior
from jaxbass.calibration.strays import find_strays
from jaxbass.encoding import InputSpace
from jaxbass.methods.protocol import Training
from jaxbass.methods.registry import METHODS, given_options
from jaxbass.study.curves import CurveReduction
from jaxbass.study.sample import FeatureGuide, run_as_sample
from jaxbass.study.study import Study

FEWEST_TRAINING_RUNS = 5  # from three, 90% intervals held little over half the time
# For its track record, a method with a chain for each particle gets only so many particles and steps a run.
RECORD_PARTICLES, RECORD_STEPS = 64, 400


def train(
    study: Study,
    method: str = "joint",
    *,
    seed: int = 0,
    components: int | None = None,
    iterations: int | None = None,
    chains: int | None = None,
    size: str | None = None,
    forward: Any = None,
    device: str | None = None,
    progress: bool = False,
) -> Emulator:
    """Learn how a study's conditions shape its particles.

    Args:
        method: "joint" calibrates a whole sample at once; "particle", the paper's, each particle apart.
        components: how many principal components of the features to keep.
        iterations: of each surface's chains, warm-up included.
        chains: for each surface.
        size: "joint" only; a feature to condition on, so that sieved samples are judged rightly.
        forward: "joint" only; "bass", "linear", "gp", or a function that fits your own. The default, "auto",
            weighs the first three and "no effect" by their held-out errors.
        device: "cpu" or "gpu". By default, a GPU if JAX has one.

    Returns:
        The emulator. Its `warnings` name any run that the others contradict.

    >>> import jaxbass
    >>> study = jaxbass.Study(jaxbass.simulate(runs=30, particles=50), conditions=["feed", "x1", "x2"])
    >>> train(study, forward="linear").conditions
    ['feed', 'x1', 'x2']
    """
    method = match_name(method, [name for name in METHODS if not METHODS[name].for_comparison], "method")
    options: dict[str, Any] = {
        "components": components,
        "iterations": iterations,
        "chains": chains,
        "forward": forward,
        "size": size,
        "device": device,
    }
    (emulator,) = train_many([study], method, seeds=[seed], progress=progress, **options)
    kept = study.subset(emulator.runs).varying(least=1)
    emulator.guide = FeatureGuide.of(kept.particles, kept.features, kept.run, kept.units, kept.image)
    emulator.kept = KeptRuns.of(kept, emulator.curves, seed, options | {"device": None})
    emulator.study_name = study_name(study)
    infer = partial(_infer_held_out, kept, method, seed, options)
    emulator.measure_record = partial(track_record.measure, kept, method, seed, infer)
    return emulator


def _infer_held_out(
    study: Study,
    method: str,
    seed: int,
    options: dict[str, Any],
    trainings: Sequence[Study],
    folds: Sequence[list[str]],
) -> list[Posterior | None]:
    """Train on each fold's runs as `train` did on all, and calibrate the runs that the fold holds out."""
    steps = RECORD_STEPS if "steps" in METHODS[method].calibration_options else None
    posteriors: dict[str, Posterior] = {}
    # Folds that lack a condition or a level cannot share a batch with the rest.
    kinds = [(training.conditions, training.levels) for training in trainings]
    for first in (i for i, kind in enumerate(kinds) if kind[0] and kinds.index(kind) == i):
        alike = [i for i, kind in enumerate(kinds) if kind == kinds[first]]
        trained = train_many([trainings[i] for i in alike], method, seeds=[seed] * len(alike), **options)
        emulators = {run: emulator for i, emulator in zip(alike, trained, strict=True) for run in folds[i]}
        samples = [run_as_sample(study, run) for run in emulators]
        if steps:
            samples = [
                each.rows(thinned(np.arange(len(each.particles)), RECORD_PARTICLES)) for each in samples
            ]
        settings: dict[str, Any] = {"steps": steps, "device": options["device"], "rough": True}
        seeds = range(seed, seed + len(samples))
        found = calibrate_many(
            list(emulators.values()), samples, [None] * len(samples), seeds=seeds, **settings
        )
        posteriors |= zip(emulators, found, strict=True)
    return [posteriors.get(run) for fold in folds for run in fold]


def _without_slips(study: Study) -> tuple[Study, list[str]]:
    """The study less the runs with a misplaced decimal point, and a sentence on every contradicted run."""
    sentences = []
    for stray in find_strays(study):
        rest = study.subset(study.design.index.drop(stray.run, errors="ignore"))
        spared = len(rest.design) >= FEWEST_TRAINING_RUNS and rest.levels == study.levels
        left_out = (
            stray.meant is not None and spared and rest.varying().conditions == study.varying().conditions
        )
        study = rest if left_out else study
        sentences.append(stray.sentence(left_out))
    return study, sentences


def train_many(
    studies: Sequence[Study],
    method: str,
    *,
    seeds: Sequence[int],
    device: str | None = None,
    progress: bool = False,
    **given: Any,
) -> list[Emulator]:
    """`train` for several studies at once. Each emulator depends on its own study and seed alone."""
    options = given_options(given, [method])
    size = options.pop("size", None)
    for name in {"components", "iterations", "chains"} & set(options):
        options[name] = check_count(name, options[name], 1)

    def prepare(study: Study, seed: int) -> tuple[Training, Callable[..., Emulator]]:
        if not isinstance(study, Study):
            raise InputError(f"train takes a Study, not a {type(study).__name__}.")
        if len(study.design) < FEWEST_TRAINING_RUNS:
            raise InputError(
                f"Too few runs: there are {len(study.design)}, and {FEWEST_TRAINING_RUNS} are needed."
            )
        study, strays = _without_slips(study.varying(least=1))
        inputs, curves = InputSpace.of_study(study), CurveReduction.fit(study)
        column = None if size is None else curves.names.index(match_name(size, curves.names, "feature"))
        particles, x = [curves(run) for run in study.particles], inputs.encode(study.design)
        seed = check_count("seed", seed, 0)
        training = Training(particles, x, inputs.level_counts, column, seed, study.images)
        runs, features = list(study.design.index), list(study.features)
        return training, partial(Emulator, method, inputs, runs, x, features, curves, strays=strays)

    with runtime.using(device), reporting("Training", progress) as report:
        trainings, builders = zip(*map(prepare, studies, seeds), strict=True)
        models = METHODS[method].train(trainings, report, **options)
    return [build(model) for build, model in zip(builders, models, strict=True)]
