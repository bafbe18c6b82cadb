"""Learning an emulator from a study."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from jaxbass import runtime
from jaxbass.basics.checks import check_count
from jaxbass.basics.errors import InputError
from jaxbass.basics.names import match_name
from jaxbass.basics.progress import reporting
from jaxbass.calibration.emulator import Emulator
from jaxbass.encoding import InputSpace
from jaxbass.methods.protocol import Training
from jaxbass.methods.registry import METHODS, given_options
from jaxbass.study.curves import CurveReduction
from jaxbass.study.sample import FeatureGuide
from jaxbass.study.study import Study

FEWEST_TRAINING_RUNS = 5  # from three, 90% intervals held little over half the time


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
        forward: "joint" only; "bass" (the default), "linear", "gp", or a function that fits your own.
        device: "cpu" or "gpu". By default, a GPU if JAX has one.

    >>> import jaxbass
    >>> study = jaxbass.Study(jaxbass.simulate(runs=30, particles=50), conditions=["feed", "x1", "x2"])
    >>> train(study).conditions
    ['feed', 'x1', 'x2']
    """
    method = match_name(method, [name for name in METHODS if not METHODS[name].for_comparison], "method")
    options: dict[str, Any] = {
        "components": components,
        "iterations": iterations,
        "chains": chains,
        "forward": forward,
    }
    (emulator,) = train_many(
        [study], method, seeds=[seed], size=size, device=device, progress=progress, **options
    )
    return replace(emulator, guide=FeatureGuide.of(study.particles, study.features, study.run, study.units))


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

    def prepare(i: int) -> tuple[InputSpace, CurveReduction, Training]:
        study = studies[i]
        if not isinstance(study, Study):
            raise InputError(f"train takes a Study, not a {type(study).__name__}.")
        if len(study.design) < FEWEST_TRAINING_RUNS:
            raise InputError(
                f"Too few runs: there are {len(study.design)}, and {FEWEST_TRAINING_RUNS} are needed."
            )
        inputs = InputSpace.of(study.design, study.categorical, study.units)
        curves = CurveReduction.fit(study)
        column = None if size is None else curves.names.index(match_name(size, curves.names, "feature"))
        particles, x = [curves(run) for run in study.particles], inputs.encode(study.design)
        training = Training(particles, x, inputs.level_counts, column, check_count("seed", seeds[i], 0))
        return inputs, curves, training

    with runtime.using(device), reporting("Training", progress) as report:
        prepared = [prepare(i) for i in range(len(studies))]
        models = METHODS[method].train([each[-1] for each in prepared], report, **options)
    return [
        Emulator(method, inputs, list(study.design.index), training.x, list(study.features), curves, model)
        for study, (inputs, curves, training), model in zip(studies, prepared, models, strict=True)
    ]
