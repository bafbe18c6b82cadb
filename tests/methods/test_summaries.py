"""Odd studies and samples, up to the likelihood."""

from types import SimpleNamespace

import numpy as np
import pytest

from jaxbass import InputError
from jaxbass.methods.joint.likelihood import resemblance_p
from jaxbass.methods.joint.summaries.observing import observe
from jaxbass.methods.joint.summaries.summariser import Summariser
from jaxbass.methods.protocol import Training


def chance(observed):
    """Of the sample's remainders alone."""
    return resemblance_p(SimpleNamespace(dof=30), observed, misfit=0) / 10


def particles(rng, x, count, features=3):
    return rng.normal(size=(count, features)) + 2 * x * np.eye(features)[0]


def fitted(make, counts, size=None, components=None):
    rng, x = np.random.default_rng(0), np.linspace(0, 1, len(counts))
    runs = [make(rng, *each) for each in zip(x, counts, strict=True)]
    return Summariser.fit(Training(runs, x[:, None], np.array([0]), size, 0), components)[0]


def test_a_sample_far_beyond_the_study_does_not_pass_for_its_last_run():
    def make(rng, x, count):
        return np.column_stack([np.full(count, 10 + x), rng.normal(size=count)])

    summariser, rng = fitted(make, [50] * 30), np.random.default_rng(1)
    assert chance(observe(summariser, make(rng, 1, 50), [])) > 0.02
    assert chance(observe(summariser, make(rng, 3, 50), [])) == 0


def test_a_stated_error_is_not_held_against_the_sample():
    summariser, rng = fitted(particles, [300] * 30, components=1), np.random.default_rng(1)
    sample = particles(rng, 0.5, 300) + np.array([0, 0.5, -0.5])
    shifted = [(sample + step, sample - step) for step in 0.5 * np.eye(3)]
    assert chance(observe(summariser, sample, [])) < 0.002
    assert chance(observe(summariser, sample, shifted)) > 0.05


def test_pairs_of_particles_give_no_summary_of_rounding_error():
    assert fitted(particles, [2] * 60).scale.min() > 0.01


@pytest.mark.parametrize(
    ("count", "features", "message"), [(1, 3, "several particles"), (9, 1, "only feature")]
)
def test_a_size_that_cannot_be_used_is_refused(count, features, message):
    with pytest.raises(InputError, match=message):
        fitted(lambda *given: particles(*given, features), [count] * 10, size=0)


def test_a_misfit_that_overflowed_resembles_nothing():
    observed = observe(fitted(particles, [50] * 30), particles(np.random.default_rng(1), 0.5, 50), [])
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
    found = np.mean([observe(summariser, make(rng, 0.75, 300), []).values for _ in range(10)], axis=0)
    assert np.abs(found[summariser.directions.mean_axes.shape[1] :]).max() < 1.5


def summarised(runs, x, images=None):
    return Summariser.fit(Training(runs, x[:, None], np.array([0]), None, 0, images), None)


def best_correlation(summariser, samples, x):
    values = np.array([observe(summariser, sample, []).values for sample in samples])
    return np.abs(np.corrcoef(x, values.T)[0, 1:]).max()


def rare(rng, x):
    return np.column_stack([(rng.random(600) < 0.06 * x) * rng.lognormal(size=600), rng.normal(size=600)])


def skewed(rng, x):
    values, lean = rng.normal(size=(400, 20)), 0.5 * (x - 0.5)
    values[:, 13] = (values[:, 13] + lean * (values[:, 13] ** 2 - 1)) / np.sqrt(1 + 2 * lean**2)
    return values


def one_of_many(rng, x, features=300):
    """The other features differ more between runs than the one that matters."""
    noise = rng.normal(size=(20, features)) + 0.8 * rng.normal(size=features) * (np.arange(features) != 7)
    return noise + 2 * x * (np.arange(features) == 7)


@pytest.mark.parametrize("make", [rare, skewed, one_of_many])
def test_a_signal_that_means_and_covariances_would_miss_reaches_the_summaries(make):
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 30)
    summariser, _ = summarised([make(rng, each) for each in x], x)
    assert best_correlation(summariser, [make(rng, each) for each in x[::2]], x[::2]) > 0.85


@pytest.mark.parametrize("count", [1, 4, 60])
def test_with_many_features_new_runs_look_like_the_training_runs(count):
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 30)

    def make():
        return rng.normal(size=(count, 150)) + 0.5 * rng.normal(size=150)

    summariser, runs = summarised([make() for _ in x], x)
    new = [observe(summariser, make(), []) for _ in range(12)]
    assert np.mean([each.values**2 for each in new]) / np.mean(runs.y**2) == pytest.approx(1, abs=0.35)
    assert np.median([chance(each) for each in new]) > 0.05


@pytest.mark.parametrize("effect", [0, 0.5])
def test_a_sample_of_one_image_gets_the_variance_between_images(effect):
    rng, x, images = np.random.default_rng(0), np.linspace(0, 1, 30), np.arange(300) // 30

    def make(x, images):
        return particles(rng, x, len(images)) + effect * rng.normal(size=(10, 3))[images]

    summariser, runs = summarised([make(each, images) for each in x], x, [images] * 30)
    assert (summariser.images is None) == (effect == 0)
    samples = [observe(summariser, make(0.5, np.zeros(300, int)), [], np.zeros(300, int)) for _ in range(40)]
    # The second summary has no signal, so the training runs show its whole variance in a typical run.
    claimed = runs.y[:, 1].var() + samples[0].covariance[1, 1]
    assert np.var([each.values[1] for each in samples]) / claimed == pytest.approx(1, abs=0.5)


def test_a_response_that_something_unrecorded_scales_is_straightened():
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 20)

    def spectra(x):
        thickness = np.exp(rng.uniform(-1, 1, (len(x), 1)))
        return thickness * (1 + x[:, None] * np.sin(6 * grid)) + 0.002 * rng.normal(size=(len(x), 20))

    x, new = rng.random((2, 80))
    summariser, _ = summarised(list(spectra(x)[:, None]), x)
    assert best_correlation(summariser, spectra(new)[:, None], new) > 0.99


def test_sieving_adds_noise_even_to_a_sample_as_large_as_the_runs():
    def make(rng, x, count):
        values = particles(rng, x, count)
        return values + np.outer(values[:, 2], [rng.normal(), 0, 0])  # each run has its own slope on size

    summariser, whole = fitted(make, [200] * 30, size=2), make(np.random.default_rng(1), 0.5, 2000)
    plain, sieved = (observe(summariser, sample[:200], []) for sample in (whole, whole[whole[:, 2] > 0.5]))
    assert np.trace(sieved.covariance) > 1 + 3 * np.trace(plain.covariance)
