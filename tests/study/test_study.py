import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxbass
from jaxbass import InputError, Study, simulate
from jaxbass.basics.limits import LIMITS

CONDITIONS = ["feed", "x1"]


@pytest.fixture
def table():
    return simulate(runs=6, particles=20)[["run", *CONDITIONS, "area", "solidity"]]


def changed(table, rows, column, value):
    table = table.astype({column: object})
    table.loc[rows, column] = value
    return table


def test_a_study_holds_its_table(table):
    study = Study(table, conditions=CONDITIONS)
    assert (study.categorical, study.features) == (["feed"], ["area", "solidity"])
    assert study.levels == {"feed": ["solid", "solution"]}
    assert repr(study) == "<Study: 6 runs, 120 particles (20 a run), 2 conditions, 2 features>"
    assert study.table.to_dict("list") == table.to_dict("list")
    assert Study(table.set_index("run"), conditions=CONDITIONS).table.equals(study.table)


def test_a_subset_shares_arrays_and_leaves_the_study_alone(table):
    study = Study(table, conditions=CONDITIONS)
    part = study.subset(["R05", "r02"])
    assert list(part.design.index) == ["R05", "R02"]
    assert part.particles[0] is study.particles[4]
    assert len(study.particles) == 6


@settings(derandomize=True, deadline=None, max_examples=15, database=None)
@given(st.integers(0, 1000))
def test_mess_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    clean = simulate(seed, runs=6, particles=(3, 12))[["run", *CONDITIONS, "area", "solidity"]]
    # Runs are interleaved at random, and each keeps the order of its particles.
    messy = clean.iloc[np.argsort(pd.Series(rng.random(len(clean))).groupby(clean.run).cumsum())].astype(
        object
    )
    for name in ("run", "feed"):
        messy[name] = [rng.choice([cell, cell.swapcase(), f" {cell} "]) for cell in messy[name]]
    messy["area"] = [f" {cell}".replace(".", ",") for cell in messy["area"]]
    messy = messy.reindex([-1, *messy.index, -2]).rename(columns={"x1": " X1", "run": "Run "})
    ours, theirs = (Study(each, conditions=CONDITIONS).table for each in (clean, messy))
    np.testing.assert_array_equal(ours.iloc[:, 2:], theirs.iloc[:, 2:])
    assert ours.run.tolist() == theirs.Run.str.upper().tolist()
    assert ours.feed.tolist() == theirs.feed.str.lower().tolist()


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda t: t, {"conditions": ["x11"]}, "no condition column 'x11'. Did you mean 'x1'"),
        (lambda t: t, {"run": "batch"}, "no run column 'batch'"),
        (lambda t: t, {"features": ["volume"]}, "no feature column 'volume'"),
        (lambda t: t, {"conditions": []}, "at least one condition"),
        (lambda t: t, {"features": ["area", "x1"]}, "'x1' is named more than once"),
        (lambda t: t, {"conditions": ["x1"], "features": ["feed"]}, "none in 'feed'"),
        (lambda t: t, {"categorical": ["area"]}, "no condition 'area'"),
        (lambda t: t, {"curves": ["outline"]}, "Curve 'outline' has 0 columns"),
        (lambda t: t[:40], {}, r"Too few runs: column 'run' names 2 runs \(R01, R02\)"),
        (lambda t: t[:0], {}, "the table is empty"),
        (lambda t: t.iloc[:, :3], {}, "no features"),
        (lambda t: t.assign(x1=5), {}, "'x1' is 5 in every run"),
        (lambda t: t.rename(columns={"solidity": "area "}), {}, "more than one column named 'area'"),
        (lambda t: changed(t, 25, "x1", 99), {}, "'x1' varies within run R02: R02 has both .* and 99"),
        (lambda t: changed(t, 25, "feed", "gel"), {}, "'feed' varies within run R02: R02 has both 'gel'"),
        (lambda t: changed(t, 25, "x1", "12 C"), {}, "'x1' holds numbers, but '12 C' in run R02"),
        (lambda t: changed(t, t.run > "R03", "x1", None), {}, "'x1' has no value in runs R04, R05"),
        (lambda t: changed(t, 25, "run", " "), {}, "blank in 1 row with data, first in data row 26"),
        (
            lambda t: changed(t, t.run == "R03", "area", None),
            {"features": ["area"]},
            "No particle of run R03",
        ),
        (lambda t: changed(t, t.run == "R03", "area", None).iloc[:, :4], {}, "No particle of run R03"),
        (lambda t: "study.csv", {}, "read_study reads files"),
    ],
)
def test_bad_input_is_named(table, spoil, options, message):
    with pytest.raises(InputError, match=message):
        Study(spoil(table), **{"conditions": CONDITIONS} | options)


@pytest.mark.parametrize("kind", ["rows", "columns", "cells", "runs", "conditions", "levels"])
def test_limits(table, monkeypatch, kind):
    monkeypatch.setitem(LIMITS, kind, 1)
    with pytest.raises(InputError, match=f"{kind}; the limit is 1"):
        Study(table, conditions=CONDITIONS)


def test_numbers_can_be_declared_categorical(table):
    study = Study(
        table.assign(press=(table.index // 40 * 5).astype(float)), "run", ["press"], None, ["Press"]
    )
    assert study.levels == {"press": ["0", "5", "10"]}


def test_a_condition_may_be_typed_once_a_run(table):
    sparse = table.assign(x1=table.x1.where(table.index % 20 == 0))
    assert Study(sparse, conditions=CONDITIONS).design.equals(Study(table, conditions=CONDITIONS).design)


def test_particles_with_bad_cells_are_left_out_and_counted(table):
    spoiled = changed(changed(table, [3, 50], "area", [np.inf, "saturated"]), 3, "solidity", None)
    study = Study(spoiled, conditions=CONDITIONS)
    assert study.table.area.tolist() == table.area.drop([3, 50]).tolist()
    assert "2 of 120 particles left out" in study.describe(brief=True)
    assert "area (2), solidity (1)" in study.describe()


@pytest.mark.parametrize("rows", [slice(20, 39), slice(None, None, 4)])
def test_a_gappy_column_costs_no_particles(table, rows):
    study = Study(changed(table, rows, "area", None), conditions=CONDITIONS)
    assert (study.features, len(study.table)) == (["solidity"], 120)
    assert study.left_out["area"].startswith("no number in")


def test_with_one_row_a_run_all_other_numbers_are_features():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(90, 130, (21, 4)), columns=["Y1", "Y2", "x", "y"]).reset_index()
    table = table.assign(run=table.index + 1, water=rng.random(21), gap=[np.nan, *rng.random(20)])
    study = Study(table, conditions=["water"])
    assert study.features == ["Y1", "Y2", "x", "y"]
    assert list(study.design.index) == [str(run) for run in range(1, 22)]


def test_curve_points_come_last_and_in_order():
    table = simulate(runs=4, particles=5, curves=True).rename(columns=lambda name: name.replace("_0", "_"))
    texture = {"fade": ["texture_2", "texture_1", "texture_0"]}
    study = Study(table[table.columns[::-1]], "run", ["x3"], ["area"], curves=texture, outlines=["Outline"])
    assert study.outlines == {"Outline": [f"outline_{point}" for point in range(32)]}
    assert study.features == ["area", *texture["fade"], *study.outlines["Outline"]]
    np.testing.assert_array_equal(np.concatenate(study.particles), table[study.features])
    assert "Outline (outline of 32 points)" in study.describe()


def test_reading_a_study_needs_no_jax():
    packages = [Path(jaxbass.__file__).parent / name for name in ("io", "study")]
    files = [
        file.relative_to(package.parents[1]) for package in packages for file in package.rglob("[a-z]*.py")
    ]
    modules = ", ".join(".".join(file.with_suffix("").parts) for file in files)
    subprocess.run(
        [sys.executable, "-c", f"import sys, {modules}; assert 'jax' not in sys.modules"], check=True
    )
