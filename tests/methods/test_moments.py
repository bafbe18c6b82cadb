import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.linalg import logm

import jaxbass
from jaxbass.basics.ragged import Ragged, lone
from jaxbass.methods.joint.constants import MOST_WILD, SPREAD_FLOOR
from jaxbass.methods.joint.summaries import tiles
from jaxbass.methods.joint.summaries.coordinates import Coordinates
from jaxbass.methods.joint.summaries.directions import for_particles
from jaxbass.methods.joint.summaries.moments import _log_covariance, measure, shape_statistics
from jaxbass.methods.joint.summaries.sample_noise import Reserve
from jaxbass.methods.joint.summaries.screening import Screen
from jaxbass.methods.scores import VALUES_A_TILE, NormalScores
from jaxbass.study.curves import CurveReduction

quick = settings(max_examples=15, deadline=None, derandomize=True)
SCREEN = Screen.of(np.linspace(0, 1, 30)[:, None], np.zeros(1, int))


def runs_of(rng, runs=30, count=300, features=3):
    return [
        rng.normal(size=features)
        + np.exp(0.2 * rng.normal(size=features)) * rng.normal(size=(count, features))
        for _ in range(runs)
    ]


@quick
@given(st.lists(st.integers(1, 200), min_size=1, max_size=6), st.integers(1, 50))
def test_ragged_operations_match_a_loop_over_runs(counts, most):
    runs = [np.random.default_rng(count).normal(size=(count, 3)) for count in counts]
    ragged = Ragged.of(runs)
    np.testing.assert_allclose(ragged.means(), [run.mean(0) for run in runs])
    np.testing.assert_allclose(ragged.products(), [run.T @ run for run in runs], atol=1e-10)
    assert list(ragged.where(ragged.values[:, 0] > 0).counts) == [np.sum(run[:, 0] > 0) for run in runs]
    kept = ragged.holding(ragged.each_row(np.arange(len(counts)))).thinned(most)
    assert list(np.bincount(kept.values)) == list(kept.counts) == [min(count, most) for count in counts]


@quick
@given(st.integers(0, 2**31))
def test_normal_scores_are_about_standard_and_ignore_units(seed):
    values = np.random.default_rng(seed).lognormal(size=(4000, 2))
    scores = NormalScores.fit(lone(values))(values)
    np.testing.assert_allclose([scores.mean(), scores.std()], [0, 1], atol=0.02)
    np.testing.assert_allclose(NormalScores.fit(lone(7 + 1e3 * values))(7 + 1e3 * values), scores, atol=1e-5)


@quick
@given(st.integers(0, 2**31), st.sampled_from([1, 500, VALUES_A_TILE // 4, VALUES_A_TILE // 2 + 3]))
def test_normal_scores_interpolate_between_their_knots(seed, rows):
    rng = np.random.default_rng(seed)

    def draw(count, spread):
        normal = spread * rng.normal(size=(4, count))
        return np.column_stack([np.exp(5 * normal[0]), 1e9 + normal[1], normal[2].round(), normal[3] > 5])

    scores, values = NormalScores.fit(lone(draw(1000, 1))), draw(rows, 2)
    expected = [np.interp(*each) for each in zip(values.T, scores.knots, scores.scores, strict=True)]
    np.testing.assert_allclose(scores(values).T, expected, atol=1e-6)


def test_normal_scores_stay_finite_between_knots_too_close_to_divide_by():
    values = np.exp(-800 * np.random.default_rng(0).random((500, 4)))
    assert np.isfinite(NormalScores.fit(lone(values))(values)).all()


def test_duplicated_and_constant_features_leave_the_coordinates_unchanged():
    runs = runs_of(np.random.default_rng(0))
    wider = [np.column_stack([run, 2 * run[:, 0], np.ones(len(run))]) for run in runs]
    found, expected = (
        Coordinates.of_particles(Ragged.of(each), None, SCREEN).of(each[0]) for each in (wider, runs)
    )
    np.testing.assert_allclose(found, expected, atol=1e-4)


RUN_SIZES = st.lists(st.sampled_from([1, 2, 63, 128, 129, 700, 5000]), min_size=1, max_size=40).filter(
    lambda sizes: max(sizes) > 1
)


@quick
@given(st.integers(0, 2**31), RUN_SIZES, st.integers(0, 9))
@example(0, [3, 17_000, 5], 2)  # a run that outgrows the usual chunk
@example(0, [2] * 300, 1)  # more runs than a chunk has tiles
def test_measuring_in_chunks_matches_a_loop_over_runs(seed, sizes, directions):
    rng = np.random.default_rng(seed)
    runs = [3 * rng.normal(size=12) + rng.gumbel(size=(size, 12)) for size in sizes]
    along = rng.normal(size=(12, directions)) / 3
    moments, statistics = measure(Ragged.of(runs), along)
    for i, run in enumerate(runs):
        offsets, dof = run - run.mean(0), np.array([len(run) - 1])
        spread = _log_covariance((offsets.T @ offsets)[None, :10, :10], dof)[0]
        minor = np.sum(offsets[:, 10:] ** 2) / max(1, 2 * dof[0])
        expected = run.mean(0), spread, minor, shape_statistics(lone(run @ along))[0]
        for found, plain in zip((*moments, statistics), expected, strict=True):
            np.testing.assert_allclose(found[i], plain, atol=3e-4, rtol=1e-4)


@quick
@given(st.integers(0, 2**31), RUN_SIZES)
def test_placing_in_chunks_gives_plain_coordinates_without_the_wild_particles(seed, sizes):
    rng = np.random.default_rng(seed)
    coordinates = Coordinates.of_particles(Ragged.of(runs_of(np.random.default_rng(0))), None, SCREEN)
    runs = Ragged.of([0.3 * rng.normal(size=3) + 0.5 * rng.normal(size=(size, 3)) for size in sizes])
    far = rng.random(len(runs.values)) < runs.each_row(rng.choice([0.02, 0.5], len(sizes)))
    runs.values[far, 1] = 1e6
    placed, tame = coordinates(runs)
    # Where many of a run's particles are far, the run itself is odd, and keeps them.
    assert list(tame) == list(~far | runs.each_row(runs.holding(far).means() > MOST_WILD))
    each = zip(runs.values[tame].T, *coordinates.scores, strict=True)
    scores = np.column_stack([np.interp(*feature) for feature in each])
    np.testing.assert_allclose(placed.values, (scores - coordinates.centre) @ coordinates.axes, atol=1e-4)
    assert list(placed.counts) == list(runs.where(tame).counts)


def test_a_huge_run_does_not_lengthen_the_tiles_of_all_the_others():
    counts = np.array([30] * 300 + [100_000] + [30] * 300)
    chunks = list(tiles._chunks(Ragged(np.zeros((counts.sum(), 3)), counts)))
    assert sum(chunk.filled.sum() for chunk in chunks) == counts.sum()
    assert sorted(chunk.real.shape[1] for chunk in chunks)[-2:] == [tiles.LONGEST_TILE, 2048]


def test_spread_is_the_log_covariance_and_nearly_unbiased_in_small_samples():
    rng, covariance = np.random.default_rng(1), np.array([[1.3, 0.3], [0.3, 0.8]])
    expected = logm((covariance + SPREAD_FLOOR * np.eye(2)) / (1 + SPREAD_FLOOR)).ravel()
    for count, tolerance in [(5, 0.15), (20, 0.03), (200, 0.01)]:
        found = measure(Ragged.of(rng.multivariate_normal([3, 0], covariance, (4000, count))), np.eye(2))[
            0
        ].spread
        np.testing.assert_allclose(found.mean(0), expected, atol=tolerance)


@pytest.mark.parametrize("count", [1, 10, 2000])
def test_resampling_finds_the_sampling_variance_of_the_means(count):
    rng = np.random.default_rng(2)
    runs = Ragged.of([rng.normal(size=3) + rng.normal(size=(300, 3)) for _ in range(30)])
    unchanged = Coordinates(None, np.zeros(3), np.eye(3), np.eye(3), None)
    directions = for_particles(runs, unchanged, SCREEN, None).directions
    model = Reserve.of(runs, None, directions).resampled(directions, count)
    np.testing.assert_allclose(np.diag(model.covariance)[:3] * count, 1, atol=0.3)
    assert np.all(model.slope[:3] > 0.9)
    assert count > 1 or np.all(model.slope[3:] < 1e-9)


@quick
@given(st.integers(0, 2**31), st.floats(0, 7))
def test_outlines_reduce_alike_at_any_rotation(seed, turn):
    rng, angles = np.random.default_rng(seed), np.arange(24) * np.pi / 12
    depths, phases = 0.1 * rng.random((2, 12, 3, 1))

    def outlines(turn):
        return 5 * (1 + np.sum(depths * np.cos(np.c_[2:5] * (angles + turn) + 60 * phases), axis=1))

    table = pd.DataFrame(outlines(0)).add_prefix("r_").assign(run=np.arange(12) // 3, x=np.arange(12) // 3)
    reduction = CurveReduction.fit(jaxbass.Study(table, conditions=["x"], outlines=["r"]))
    reduced = reduction(outlines(turn))
    np.testing.assert_allclose(reduced, reduction(outlines(0)), atol=1e-12)
    np.testing.assert_allclose(reduced[:, 2:5], depths[..., 0] / 2, atol=1e-12)
