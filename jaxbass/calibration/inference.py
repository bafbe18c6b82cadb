"""From checked samples to posteriors: the prior, the method's draws, and what speaks against them."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd

from jaxbass import runtime
from jaxbass.basics.checks import check_count
from jaxbass.basics.progress import reporting
from jaxbass.beliefs import Beliefs
from jaxbass.calibration.cautions import combination_warnings, design_warnings, range_warnings
from jaxbass.calibration.measurement.explanation import explain
from jaxbass.calibration.measurement.reading import Measuring, measured
from jaxbass.calibration.posterior import Posterior
from jaxbass.calibration.priors import make_space, prior_draws, tied
from jaxbass.encoding import InputSpace
from jaxbass.methods.protocol import Inference, Query
from jaxbass.methods.registry import METHODS, given_options
from jaxbass.study.sample import Sample

FLAG_LEVEL = 0.02
WELL_OUTSIDE = 0.1  # of a condition's range: further than runs like the study's tend to lie
LEAST_CHANCE_OF_APPLYING = 0.05  # below this, a condition that some levels leave blank is not reported


class Trained(Measuring, Protocol):
    """The parts of an `Emulator` that calibration uses."""

    method: str
    strays: list[str]

    def _doubts(self, inferred: list[str]) -> list[str]: ...


def calibrate_many(
    emulators: Sequence[Trained],
    samples: Sequence[Sample | np.ndarray],
    knowns: Sequence[Any],
    **options: Any,
) -> list[Posterior]:
    """The posteriors of `infer_many`."""
    return infer_many(emulators, samples, knowns, **options)[0]


def infer_many(
    emulators: Sequence[Trained],
    samples: Sequence[Sample | np.ndarray],
    knowns: Sequence[Any],
    *,
    seeds: Sequence[int],
    bounds: Any = None,
    prior: Any = None,
    error: Any = None,
    steps: int | None = None,
    device: str | None = None,
    progress: bool = False,
    detailed: bool = False,
    rough: bool = False,
) -> tuple[list[Posterior], list[Inference]]:
    """`Emulator.calibrate` for checked samples of one method, at once. Also returns what the method found.

    Unless `detailed`, a method may leave out whatever an evaluation's scores do not need. `rough` answers
    have few draws and are not checked; they serve to score an emulator.
    """
    method = METHODS[emulators[0].method]
    options = given_options({"steps": steps}, [method.name])
    beliefs = [
        Beliefs.of(each.inputs, known, bounds, prior) for each, known in zip(emulators, knowns, strict=True)
    ]
    grouped = [each if isinstance(each, Sample) else Sample(each) for each in samples]
    queries = [make_query(*each, error) for each in zip(emulators, grouped, beliefs, seeds, strict=True)]
    with runtime.using(device), reporting("Calibrating", progress) as report:
        found = method.calibrate(queries, report, detailed, rough=rough, **options)
        posteriors = [
            make_posterior(*each, detailed) for each in zip(emulators, beliefs, queries, found, strict=True)
        ]
    if rough:
        return posteriors, found
    for i, posterior in enumerate(posteriors):
        posterior.cautions += design_cautions(emulators[i], beliefs[i], queries[i], found[i])
    return posteriors, found


def design_cautions(emulator: Trained, beliefs: Beliefs, query: Query, found: Inference) -> list[str]:
    """Warnings for an answer that lies, or rests on values that lie, where the design has no runs."""
    inputs, x = emulator.inputs, emulator.x
    space, draws = query.space, found.draws
    if found.whole_sample is not None:  # a prior that ends with the range cannot show a sample beyond it
        space, draws = query.design_space, found.whole_sample
    after, before = (tied(inputs, space, each) for each in (draws, prior_draws(space)))
    return [
        *range_warnings(inputs, x, beliefs.unknown(inputs), after, before),
        *combination_warnings(inputs, x, space, draws),
        *design_warnings(inputs, x, beliefs),
    ]


def make_query(emulator: Trained, sample: Sample, beliefs: Beliefs, seed: int, error: Any) -> Query:
    """A sample and its prior as the arrays that a method takes."""
    space = design_space = make_space(emulator.inputs, emulator.x, beliefs, follow_design=True)
    if not METHODS[emulator.method].follows_design:
        space = make_space(emulator.inputs, emulator.x, beliefs, follow_design=False)
    fields, seed = measured(emulator, sample, error), check_count("seed", seed, 0)
    return Query(space=space, design_space=design_space, seed=seed, **fields)


def extrapolating(inputs: InputSpace, name: str) -> str:
    low, high = (ends[inputs.names.index(name)] for ends in (inputs.low, inputs.high))
    return (
        f"What is given for {name} reaches outside the study's range, {low:g} to {high:g}. "
        "There the emulator can only extrapolate."
    )


def make_posterior(
    emulator: Trained, beliefs: Beliefs, query: Query, found: Inference, detailed: bool
) -> Posterior:
    """A method's draws in the user's units, with their notes and warnings."""
    inputs, unknown = emulator.inputs, beliefs.unknown(emulator.inputs)
    far = beliefs.beyond(inputs, WELL_OUTSIDE)
    chance = found.diagnostics.get("resemblance_p")
    diagnostics: dict[str, Any] = found.diagnostics | {
        "resemblance_p": chance,
        "resembles_study": None if chance is None else chance >= FLAG_LEVEL,
        "blend_probability": found.diagnostics.get("blend_probability"),
        "particles": len(query.sample),
        "device": runtime.describe_device(),
        "notes": [extrapolating(inputs, name) for name in beliefs.beyond(inputs, 0) if name not in far]
        + found.notes
        + emulator.strays,
    }

    def decoded(unit: np.ndarray) -> pd.DataFrame:
        return inputs.decode(tied(inputs, query.space, unit), unknown)

    draws, before = decoded(found.draws), decoded(prior_draws(query.space))
    applies = draws.notna().mean()
    shown = [
        name for name in unknown if applies[name] >= LEAST_CHANCE_OF_APPLYING and before[name].notna().any()
    ]
    diagnostics["notes"] += [
        f"{name} does not apply where {switch} is {' or '.join(absent)}. "
        + (
            f"Its answer supposes otherwise, as {applies[name]:.0%} of the draws do."
            if name in shown
            else "It is not reported."
        )
        for name, (switch, absent) in inputs.blanks.items()
        if applies.get(name, 1) < 1 - LEAST_CHANCE_OF_APPLYING
    ]
    posterior = Posterior(emulator.method, draws[shown], before[shown], beliefs.known, diagnostics)
    posterior.cautions = emulator._doubts(shown) + [extrapolating(inputs, name) for name in far]
    posterior.units = dict(inputs.units)
    posterior.log = {name: offset for name, offset in inputs.log.items() if name in shown}
    if detailed and emulator.kept is not None:
        flagged, names = diagnostics["resembles_study"] is False, emulator.curves.names
        posterior.explanation, diagnostics["at_fault"] = explain(
            emulator.kept, names, inputs, emulator.x, query, list(beliefs.known), shown, flagged
        )
        # Sieving, and errors whose size is inferred, are expected to set features at odds.
        if diagnostics["at_fault"] and not (flagged or query.unsized) and emulator.kept.size is None:
            diagnostics["notes"].append(
                f"At odds with the sample's other features: {diagnostics['at_fault']}."
            )
    if detailed and found.chains is not None and shown:
        unit, rhat, ess, modes = found.chains
        columns = decoded(unit.reshape(-1, len(unknown)))[shown]
        numbers = [column.cat.codes if name in inputs.levels else column for name, column in columns.items()]
        posterior.particle_draws = (
            np.column_stack(numbers).astype(float, copy=False).reshape(*unit.shape[:2], -1)
        )
        posterior.particle_diagnostics = pd.DataFrame({"rhat": rhat, "ess": ess})
        posterior.particle_modes = decoded(modes)[shown]
    return posterior
