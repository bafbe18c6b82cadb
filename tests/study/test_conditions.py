import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxbass import InputError, Study, read_study
from jaxbass.encoding import InputSpace
from jaxbass.study.conditions.scales import estimate_and_interval
from jaxbass.study.sample import FeatureGuide, read_sample

RNG = np.random.default_rng(0)
SPREAD = RNG.random((3, 24))


def table_of(**conditions):
    design = pd.DataFrame(conditions).rename_axis("run").reset_index()
    table = design.loc[design.index.repeat(6)].reset_index(drop=True)
    return table.assign(area=np.random.default_rng(1).lognormal(size=len(table)))


def study_of(options=None, **conditions):
    return Study(table_of(**conditions), conditions=list(conditions), **(options or {}))


@pytest.mark.parametrize(
    ("values", "logged"),
    [
        (np.repeat([0.01, 0.1, 1, 10, 100, 1000], 2), True),
        ([0, 0, 1, 3, 10, 30, 100, 300], True),
        (np.repeat([1, 2, 4, 8, 16], 2), True),
        (10 ** (4 * SPREAD[0]), True),
        (SPREAD[0], False),
        (np.arange(0, 101, 5), False),
        ([*np.linspace(10, 50, 11), 5000], False),
        ([*np.linspace(10, 50, 11), 0.003], False),
        ([-1, 1, 10, 100, 1000, 10000], False),
    ],
)
def test_the_design_decides_on_a_log_scale(values, logged):
    assert ("x" in study_of(x=values).log) == logged
    assert study_of({"log": []}, x=values).log == {}


def test_a_log_scale_can_be_named_but_not_for_labels_or_negative_values():
    assert study_of({"log": "X"}, x=[1, 2, 3]).log == {"x": 0}
    for values, words in [([-1, 2, 3], "down to -1"), (list("pqr"), "categorical")]:
        with pytest.raises(InputError, match=words):
            study_of({"log": ["x"]}, x=values)


def test_a_zero_control_lies_one_step_below_the_doses_and_comes_back_exactly():
    study = study_of(x=[0, 0, 1, 1, 10, 10, 100, 100, 1000, 1000])
    inputs = InputSpace.of_study(study)
    unit = inputs.encode(study.design)
    np.testing.assert_allclose(unit[::2, 0], np.linspace(0, 1, 5), atol=0.01)
    np.testing.assert_allclose(inputs.decode(unit)["x"], study.design["x"], rtol=1e-12, atol=0)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(1e-6, 1e6), min_size=1), st.floats(0.05, 0.99), st.sampled_from([None, 0.0, 0.5]))
def test_an_estimate_lies_inside_its_interval_whose_ends_are_draws(draws, level, offset):
    estimate, lower, upper = estimate_and_interval(np.array(draws), level, offset)
    assert lower <= estimate <= upper
    assert {lower, upper} <= set(draws)


def test_ordered_levels_keep_their_order():
    grades = ["B", "A", "AA"] * 2
    for study in (
        study_of(x=pd.Categorical(grades, ["B", "unused", "A", "AA"], ordered=True)),
        study_of({"ordered": {"X": ["B", "A", "AA"]}}, x=grades),
    ):
        inputs = InputSpace.of_study(study)
        column = inputs.decode(inputs.encode(study.design))["x"]
        assert (list(column), list(column.cat.categories), column.cat.ordered) == (grades, grades[:3], True)
    assert study_of(x=["High", "low", "Medium"]).levels == {"x": ["low", "Medium", "High"]}
    with pytest.raises(InputError, match="lacks AA"):
        study_of({"ordered": {"x": ["B", "A"]}}, x=grades)


def test_a_rounded_sum_is_found_among_other_conditions():
    a, b, c = (100 * SPREAD / SPREAD.sum(0)).round(1)
    study = study_of(heat=RNG.uniform(20, 90, 24), a=a, b=b, c=c)
    ((parts, total),) = study.sums
    assert (parts, total) == (["a", "b", "c"], pytest.approx(100, abs=0.1))
    assert "a + b + c = 100 in every run" in study.describe()
    assert not study_of(a=SPREAD[0], b=SPREAD[1], c=SPREAD[2]).sums


def test_a_blank_is_a_rule_for_a_whole_level_and_otherwise_costs_only_its_run():
    strength = [None, None, None, 1, 2, "n/a", 4, 5]
    study = study_of(feed=["solid"] * 3 + ["solution"] * 5, strength=strength)
    assert study.blanks == {"strength": ("feed", ["solid"])}
    assert list(study.design.index) == list("0123467")
    assert "no value of strength: 5" in study.notes[-1]
    assert "does not apply where feed is solid" in study.describe()
    with pytest.raises(InputError, match="too many to leave out"):
        study_of(heat=[40, None, 60, None, 80, None])


def test_weaknesses_are_named():
    heat, time, other = SPREAD
    assert not study_of(heat=heat, time=time, other=other).weaknesses
    assert not study_of(a=100 * heat, b=100 - 100 * heat).weaknesses
    for tied in (2 * heat, 7 - heat, np.exp(5 * heat)):
        (weakness,) = study_of(heat=heat, time=tied, other=other).weaknesses
        assert weakness.startswith("heat and time were never varied apart")
    described = study_of(feed=["p", "q"] * 6, heat=[20, 80] * 6).describe()
    assert "feed and heat were never" in described
    assert "No run has heat between 20 and 80" in described


def test_images_come_from_a_named_column_or_a_plain_name():
    table = table_of(x=[1, 2, 3]).assign(Frame=[7, 7, 9, 9, 8, 8] * 3, slide=list("pppqqq") * 3)
    table.loc[2:3, "area"] = np.nan
    study = Study(table, conditions=["x"])
    assert [list(run) for run in study.subset(["1", "0"]).images] == [[0, 0, 2, 2, 1, 1], [0, 0, 1, 1]]
    assert list(Study(table, conditions=["x"], image="Slide").images[1]) == [0, 0, 0, 1, 1, 1]
    assert Study(table, conditions=["x"], image=False).images is None
    assert Study(table.assign(Frame=range(18)), conditions=["x"]).images is None  # an image of each particle
    guide = FeatureGuide.of(study.particles, study.features, image=study.image)
    assert list(read_sample(study.subset(["0"]).table, guide)[0].images) == [0, 0, 1, 1]
    assert read_sample(table[["area"]], guide)[0].images is None


def test_images_come_from_files_where_a_run_has_several(tmp_path):
    table = table_of(x=[1, 2, 3])
    for (run, late), rows in table.groupby(["run", table.index % 6 > 3]):
        rows.to_csv(tmp_path / f"r{run}-{late}.csv", index=False)
    study = read_study(tmp_path, conditions=["x"])
    assert [list(run) for run in study.images] == [[0, 0, 0, 0, 1, 1]] * 3
    guide = FeatureGuide.of(study.particles, study.features)
    assert list(read_sample(str(tmp_path / "r1-*"), guide)[0].images) == [0, 0, 0, 0, 1, 1]
    assert read_study(str(tmp_path / "*False.csv"), conditions=["x"]).images is None
