"""A small version of `benchmarks.coverage`, at the defaults. The studies share a size, to compile little."""

import pandas as pd
import pytest

from benchmarks import coverage
from benchmarks.random_studies import KINDS, RandomStudy

SIZE = {"runs": 30, "conditions": 2, "features": 6, "particles": 400}


def scored(kinds, signal, first_seed):
    studies = [
        RandomStudy.drawn(first_seed + i, kind=kind, signal=signal, **SIZE) for i, kind in enumerate(kinds)
    ]
    return pd.DataFrame([row for study in studies for row in coverage.scored(study, ["ridge"], count=8)])


@pytest.fixture(scope="module")
def rows():
    return scored(KINDS, "strong", 500)


def test_intervals_hold_and_errors_beat_ridge_on_every_kind_of_study_together(rows):
    scores = coverage.by_slice(rows).loc["all"].iloc[0]
    assert 0.85 <= scores["covered"] <= 0.96
    assert scores["ratio"] < 0.88


def test_ordinary_samples_seldom_get_a_warning_and_unlike_ones_are_seldom_missed_without(rows):
    ordinary = rows[~rows["unlike"] & (rows["kind"] != "never varied apart")]
    assert ordinary["warned"].mean() <= 0.08
    assert coverage.unlike_samples(rows)["silently"].iloc[-1] <= 0.15


def test_no_signal_is_invented_from_pure_noise():
    rows = scored(["plain"] * 10, "none", 600)
    # With no signal the truth is equally likely anywhere in its range, so the chance of coverage is known.
    chances = (rows["upper"].clip(upper=50) - rows["lower"].clip(lower=10)) / 40
    assert chances.mean() >= 0.86
    assert rows["learned"].mean() <= 0.1
