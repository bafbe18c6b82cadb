import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxbass import InputError
from jaxbass.evaluation.folds import derive_seed, group_runs, make_folds

DESIGN = pd.DataFrame(
    {"feed": ["a", "b"] * 12, "batch": np.arange(24) // 4 * 1.0}, index=[f"r{n:02}" for n in range(24)]
)


def held_out(design, groups=None, by=None, count=None, seed=0):
    return {frozenset(f.held_out) for f in make_folds(design, group_runs(design, groups), by, count, seed)}


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(
    st.sampled_from([None, "batch", ["batch", "feed"]]),
    st.sampled_from([None, "feed"]),
    st.none() | st.integers(2, 6),
    st.integers(0, 100),
)
def test_each_run_is_held_out_once_and_never_beside_its_group(groups, by, count, seed):
    group_of = group_runs(DESIGN, groups)
    folds = make_folds(DESIGN, group_of, by, count, seed)
    assert sorted(run for fold in folds for run in fold.held_out) == list(DESIGN.index)
    for fold in folds:
        assert not set(group_of[list(fold.held_out)]) & set(group_of[list(fold.training)])
        seen = DESIGN.loc[[*fold.held_out, *fold.training]]
        assert (len(seen), seen["feed"].nunique()) == ((12, 1) if by else (24, 2))
    assert count is None or len(folds) == count * (2 if by else 1)


def test_folds_are_even_and_follow_the_seed_but_not_the_order_of_runs():
    folds = held_out(DESIGN, count=5)
    assert sorted(map(len, folds)) == [4, 5, 5, 5, 5]
    assert folds == held_out(DESIGN[::-1], count=5)
    assert folds != held_out(DESIGN, count=5, seed=1)


def test_groups_are_the_same_from_a_name_a_mapping_or_a_column_of_the_table():
    expected = {frozenset(DESIGN.index[start : start + 4]) for start in range(0, 24, 4)}
    typed = {f" {run.upper()}": f"day {batch}" for run, batch in DESIGN["batch"].items()}
    for groups in (" Batch", typed, DESIGN["batch"].repeat(3)):
        assert held_out(DESIGN, groups) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": DESIGN["batch"].drop("r07")}, "gives none to r07"),
        ({"groups": DESIGN["batch"].where(DESIGN.index != "r07")}, "gives none to r07"),
        ({"groups": pd.concat([DESIGN["batch"], DESIGN["batch"] + 1])}, "puts run 'r00' in both"),
        ({"groups": "btach"}, "Did you mean 'batch'"),
        ({"groups": "batch", "count": 7}, "folds=7 is more than the study's 6"),
        ({"groups": "feed", "by": "feed"}, "Too few runs: feed = a has 12, and holding out 12 leaves 0"),
    ],
)
def test_folds_that_cannot_be_made_say_why(arguments, message):
    with pytest.raises(InputError, match=message):
        held_out(DESIGN, **arguments)


def test_seeds_follow_names_and_not_their_order():
    assert derive_seed(0, "a", "b") == derive_seed(0, "b", "a")
    assert len({derive_seed(0, "a", "b"), derive_seed(1, "a", "b"), derive_seed(0, "ab")}) == 3
