"""From checked samples to posteriors: the prior, the method's draws, and what speaks against them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxbass import runtime
from jaxbass.basics.progress import reporting
from jaxbass.beliefs import Beliefs
from jaxbass.calibration.measurement.explanation import explain
from jaxbass.calibration.posterior import Posterior
from jaxbass.calibration.premises import Premises, Trained
from jaxbass.calibration.priors import tied
from jaxbass.encoding import InputSpace
from jaxbass.methods.protocol import Inference, Query
from jaxbass.methods.registry import METHODS, given_options
from jaxbass.study.sample import Sample

FLAG_LEVEL = 0.02
WELL_OUTSIDE = 0.1  # of a condition's range: further than runs like the study's tend to lie
LEAST_CHANCE_OF_APPLYING = 0.05  # below this, a condition that some levels leave blank is not reported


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
    shared: dict[tuple[Any, ...], Premises] = {}
    premises = []
    for emulator, known in zip(emulators, knowns, strict=True):
        beliefs = Beliefs.of(emulator.inputs, known, bounds, prior)
        premises.append(shared.setdefault((emulator, *beliefs.known.items()), Premises(emulator, beliefs)))
    grouped = [each if isinstance(each, Sample) else Sample(each) for each in samples]
    queries = [
        each.query(sample, seed, error) for each, sample, seed in zip(premises, grouped, seeds, strict=True)
    ]
    with runtime.using(device), reporting("Calibrating", progress) as report:
        found = method.calibrate(queries, report, detailed, rough=rough, **options)
        posteriors = [make_posterior(*each, detailed) for each in zip(premises, queries, found, strict=True)]
    for i, posterior in enumerate([] if rough else posteriors):
        posterior.cautions += premises[i].cautions(queries[i], found[i])
    return posteriors, found


def extrapolating(inputs: InputSpace, name: str) -> str:
    low, high = (ends[inputs.names.index(name)] for ends in (inputs.low, inputs.high))
    return (
        f"What is given for {name} reaches outside the study's range, {low:g} to {high:g}. "
        "There the emulator can only extrapolate."
    )


def make_posterior(premises: Premises, query: Query, found: Inference, detailed: bool) -> Posterior:
    """A method's draws in the user's units, with their notes and warnings."""
    emulator, beliefs, inputs, unknown = (
        premises.emulator,
        premises.beliefs,
        premises.inputs,
        premises.unknown,
    )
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
    draws, before = tied(inputs, query.space, found.draws), premises.before(query.space)
    applies = dict(zip(unknown, 1 - np.isnan(draws).mean(0), strict=True))
    possible = dict(zip(unknown, ~np.isnan(before).all(0), strict=True))
    shown = [name for name in unknown if applies[name] >= LEAST_CHANCE_OF_APPLYING and possible[name]]

    def table(unit: np.ndarray) -> pd.DataFrame:
        return inputs.decode(unit[:, [unknown.index(name) for name in shown]], shown)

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
    posterior = Posterior(emulator.method, table(draws), table(before), dict(beliefs.known), diagnostics)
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
        columns = table(tied(inputs, query.space, unit.reshape(-1, len(unknown))))
        numbers = [column.cat.codes if name in inputs.levels else column for name, column in columns.items()]
        posterior.particle_draws = (
            np.column_stack(numbers).astype(float, copy=False).reshape(*unit.shape[:2], -1)
        )
        posterior.particle_diagnostics = pd.DataFrame({"rhat": rhat, "ess": ess})
        posterior.particle_modes = table(tied(inputs, query.space, modes))
    return posterior
