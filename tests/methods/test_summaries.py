"""Odd studies and samples, up to the likelihood."""

from types import SimpleNamespace

import numpy as np
import pytest

from jaxbass import InputError
from jaxbass.methods.joint.likelihood import resemblance_p
from jaxbass.methods.joint.summaries.summariser import Summariser
from jaxbass.methods.protocol import Training


def chance(observed):
    """Of the sample's remainders alone."""
    return resemblance_p(SimpleNamespace(dof=30), observed, misfit=0) / 10


def particles(rng, x, count, features=3):
    return rng.normal(size=(count, features)) + 2 * x * np.eye(features)[0]


def fitted(make, counts, size=None):
    rng, x = np.random.default_rng(0), np.linspace(0, 1, len(counts))
    runs = [make(rng, *each) for each in zip(x, counts, strict=True)]
    return Summariser.fit(Training(runs, x[:, None], np.array([0]), size, 0), None)[0]


def test_a_sample_far_beyond_the_study_does_not_pass_for_its_last_run():
    def make(rng, x, count):
        return np.column_stack([np.full(count, 10 + x), rng.normal(size=count)])

    summariser, rng = fitted(make, [50] * 30), np.random.default_rng(1)
    assert chance(summariser.observe(make(rng, 1, 50), [])) > 0.02
    assert chance(summariser.observe(make(rng, 3, 50), [])) == 0


def test_a_stated_error_is_not_held_against_the_sample():
    summariser, rng = fitted(particles, [300] * 30), np.random.default_rng(1)
    sample = particles(rng, 0.5, 300) + np.array([0, 0.5, -0.5])
    shifted = [(sample + step, sample - step) for step in 0.5 * np.eye(3)]
    assert chance(summariser.observe(sample, [])) < 0.002
    assert chance(summariser.observe(sample, shifted)) > 0.05


def test_pairs_of_particles_give_no_summary_of_rounding_error():
    assert fitted(particles, [2] * 60).scale.min() > 0.01


@pytest.mark.parametrize(
    ("count", "features", "message"), [(1, 3, "several particles"), (9, 1, "only feature")]
)
def test_a_size_that_cannot_be_used_is_refused(count, features, message):
    with pytest.raises(InputError, match=message):
        fitted(lambda *given: particles(*given, features), [count] * 10, size=0)


def test_a_misfit_that_overflowed_resembles_nothing():
    observed = fitted(particles, [50] * 30).observe(particles(np.random.default_rng(1), 0.5, 50), [])
    assert resemblance_p(SimpleNamespace(dof=30), observed, 1.0) > 0.1
    assert resemblance_p(SimpleNamespace(dof=30), observed, np.nan) == 0


@pytest.mark.parametrize(("counts", "count"), [([50], 50), ([20], 300), ([3], 3), ([2, 300], 300)])
def test_resampling_adds_no_bias_to_a_sample_as_large_as_the_runs(counts, count):
    def make(rng, x, count):
        return np.exp(0.6 * x) * rng.normal(size=(count, 10))

    summariser = fitted(make, np.resize(counts, 40))
    noise = summariser.reserve.resampled(summariser.directions, count)
    np.testing.assert_allclose(noise.offset / summariser.scale, 0, atol=0.05)
    np.testing.assert_allclose(noise.slope, 1, atol=0.05)


def test_runs_that_lack_a_samples_sizes_are_not_resampled_for_it():
    def make(rng, x, count):
        return rng.normal(size=(count, 3)) + np.array([8 * (x > 0.5), x, 0])

    summariser, rng = fitted(make, [300] * 30, size=0), np.random.default_rng(1)
    found = np.mean([summariser.observe(make(rng, 0.75, 300), []).values for _ in range(10)], axis=0)
    assert np.abs(found[summariser.directions.mean_axes.shape[1] :]).max() < 1.5
