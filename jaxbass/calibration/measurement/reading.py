"""From what was measured to what a method takes: a sample's particles, and the ways they may be off."""

from typing import Any, Protocol

import numpy as np

from jaxbass.basics.errors import InputError
from jaxbass.basics.names import listing
from jaxbass.basics.ragged import thinned
from jaxbass.calibration.measurement.errors import is_inferred, stated_steps, unsized_steps
from jaxbass.calibration.measurement.kept import KeptRuns
from jaxbass.calibration.measurement.reference import Instrument, Truth
from jaxbass.encoding import InputSpace
from jaxbass.methods.protocol import Model
from jaxbass.study.curves import CurveReduction
from jaxbass.study.sample import FeatureGuide, Sample, lacks, read_sample

SHIFTED_PARTICLES = 500  # an error moves all particles alike, so a few show what it does
PROBE = 0.1  # the size at which an inferred error's effect is measured: small, since that is taken as linear
MOST_LACKING = 0.5  # of the features. Past that, the file is likely the wrong one
TOO_OLD = "This emulator was saved by an earlier jaxbass, and lacks what that takes. Train it again."


class Measuring(Protocol):
    """The parts of an `Emulator` that know of features."""

    method: str
    inputs: InputSpace
    runs: list[str]
    x: np.ndarray
    features: list[str]
    curves: CurveReduction
    model: Model
    kept: KeptRuns | None


def measured(emulator: Measuring, sample: Sample, error: Any) -> dict[str, Any]:
    """The fields of a `Query` that describe the sample."""
    instrument: Instrument | None = sample.instrument

    def reduced(particles: np.ndarray) -> np.ndarray:
        particles = emulator.curves(particles)
        return particles if instrument is None else instrument.corrected(particles)

    particles, steps = reduced(sample.particles), stated_steps(error, emulator.features)
    some = thinned(sample.particles, SHIFTED_PARTICLES)
    shifted = [(reduced(some + step), reduced(some - step)) for step in steps]
    if instrument is not None:
        read, corrected = emulator.curves(some), instrument.corrected
        shifted += [(corrected(read, each), corrected(read, -each)) for each in instrument.errors]
    features = _features_of(emulator, sample)
    own: Any = slice(None) if features is None else list(features)
    fields: dict[str, Any] = {
        "model": _model_of(emulator, features),
        "sample": particles[:, own],
        "shifted": [(up[:, own], down[:, own]) for up, down in shifted],
        "images": sample.images,
        "features": features,
    }
    if is_inferred(error):
        few = reduced(some)[:, own]
        fields["unsized"] = {
            name: (PROBE, [(few + step, few - step) for step in PROBE * directions[:, own] if step.any()])
            for name, directions in unsized_steps(emulator.model, emulator.curves).items()
            if directions[:, own].any()
        }
    return fields


def _features_of(emulator: Measuring, sample: Sample) -> tuple[int, ...] | None:
    """The reduced features that a sample has, or None if it has all."""
    present = ~np.isnan(emulator.curves(sample.particles[:1])[0])
    return None if present.all() else tuple(np.flatnonzero(present).tolist())


def _model_of(emulator: Measuring, features: tuple[int, ...] | None) -> Model:
    """Filling missing features in would be quicker, but gives narrow intervals where effects are curved."""
    if features is None:
        return emulator.model
    assert emulator.kept is not None
    return emulator.kept.with_only(features).model(emulator.method, emulator.x, emulator.inputs.level_counts)


def check_features(emulator: Measuring, sample: Sample) -> list[str]:
    """Refuse a sample that has too little to be calibrated from. Returns notes on curves that it loses."""
    names, lacking = emulator.curves.names, np.isnan(emulator.curves(sample.particles[:1])[0])
    if sample.instrument is not None and (blind := np.isnan(sample.instrument.centre) & ~lacking).any():
        raise InputError(
            f"The reference lacks {listing(np.array(names)[blind])}, so the sample cannot be corrected "
            "there. Measure it in the reference, or leave it out of the sample too."
        )
    if not lacking.any():
        return []
    start = lacks("The sample", np.array(emulator.features)[np.isnan(sample.particles[0])].tolist())
    if lacking.mean() > MOST_LACKING:
        raise InputError(f"{start} That leaves less than half of what the emulator goes by.")
    if emulator.kept is None:
        raise InputError(f"{start} {TOO_OLD}")
    if emulator.kept.size is not None and lacking[emulator.kept.size]:
        raise InputError(f"{start} The emulator judges every sample given its {names[emulator.kept.size]}.")
    _model_of(emulator, _features_of(emulator, sample))  # now, so that a failure is this sample's alone
    of_curves = lacking[len(emulator.curves.scalars) :].any()
    return ["A curve or outline that lacks any of its points is left out whole."] * bool(of_curves)


def read_reference(
    emulator: Measuring, guide: FeatureGuide, reference: Any, sheet: Any
) -> tuple[Instrument, list[str]]:
    """The instrument that a `reference` of `calibrate` shows, and notes on it."""
    if not isinstance(reference, tuple | list) or len(reference) != 2:
        raise InputError(
            "reference must be a pair: its particles, and then either a dict of its conditions or the name "
            "of the study's run that it measures again."
        )
    if (kept := emulator.kept) is None:
        raise InputError(f"The reference cannot be used. {TOO_OLD}")
    try:
        sample, notes = read_sample(reference[0], guide, sheet=sheet, may_lack=True)
        truth = Truth.of(reference[1], kept, emulator.inputs, emulator.runs, emulator.x)
        instrument = Instrument.of(kept, emulator.curves(sample.particles), sample.images, truth)
    except InputError as error:
        raise InputError(f"The reference cannot be used. {error}") from None
    note = instrument.note(emulator.curves.names, len(sample.particles))
    # The features that it lacks are a sample's too, or that is refused, so they need no second note.
    return instrument, [
        note,
        *(f"Of the reference: {each}" for each in notes if not each.startswith("The sample lacks")),
    ]
