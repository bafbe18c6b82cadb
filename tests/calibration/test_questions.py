"""Batches, replicates, blends, recipes and pairs, in Python and by command, on one plain study."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import jaxbass
from jaxbass import InputError
from jaxbass.beliefs import Beliefs
from jaxbass.calibration.questions.recipes import read_recipes
from jaxbass.cli import main
from jaxbass.methods.joint.blends.check import PRIOR_PROBABILITY
from jaxbass.report.contents.blends import blend_files
from jaxbass.report.contents.evaluations import evaluation_files

RUNS = 40


def made(seed, heat, feed="solid", count=100):
    rng = np.random.default_rng(seed)
    hidden = rng.normal(size=(count, 3)) + 0.15 * rng.normal(size=3) + [(heat - 30) / 8, feed == "solid", 0]
    return pd.DataFrame(10 + hidden, columns=["a", "b", "c"])


@pytest.fixture(scope="module")
def study():
    """Each recipe is made twice."""
    recipes = [{"heat": 10 + 40 * i / 19, "feed": ["solid", "wet"][i % 2]} for i in range(RUNS // 2)]
    runs = [made(100 + i, **recipe).assign(run=f"r{i}", **recipe) for i, recipe in enumerate(recipes * 2)]
    study = jaxbass.Study(pd.concat(runs), conditions=["feed", "heat"])
    study.units["heat"] = "°C"
    return study


@pytest.fixture(scope="module")
def emulator(study):
    return jaxbass.train(study, forward="linear")


def width(posterior):
    return posterior.summary().eval("upper - lower")["heat"]


def test_a_batch_answers_as_single_calls_do_and_goes_on_past_a_bad_sample(emulator):
    samples = {"S1": made(1, 20), "bad": made(2, 30)[["a"]], "S3": made(3, 40, "wet")}
    answers = emulator.calibrate_each(samples)
    assert list(answers) == ["S1", "S3"]
    np.testing.assert_allclose(answers.summary(0.8).loc["S3"], emulator.calibrate(samples["S3"]).summary(0.8))
    assert answers.probabilities["S3", "feed", "wet"] > 0.9
    assert "lacks 2 features" in answers.diagnostics.at["bad", "error"]
    assert repr(answers).startswith("WARNING: bad: Not calibrated.")
    with pytest.raises(KeyError, match="lacks 2 features"):
        answers["bad"]


@pytest.mark.parametrize("heats", [[20, 40], [20, 40] * 15, [24] * 15 + [36] * 15])
def test_different_materials_are_not_pooled_unless_asked(emulator, heats):
    parts = [made(i, heat, count=30).assign(sample=f"S{i}") for i, heat in enumerate(heats)]
    with pytest.raises(InputError, match=r"column 'sample' \(S0, S1.*--each"):
        emulator.calibrate(pd.concat(parts))
    assert emulator.calibrate(pd.concat(parts), pool=True).diagnostics["particles"] == 30 * len(heats)


@pytest.mark.parametrize(("count", "size"), [(2, 500), (5, 100), (50, 3)])
def test_parts_of_one_run_are_pooled(emulator, count, size):
    run = made(4, 30, count=count * size)
    labelled = run.assign(sample=np.arange(len(run)) // size)
    assert emulator.calibrate(labelled).summary().equals(emulator.calibrate(run).summary())


def test_replicates_narrow_the_interval_but_portions_of_one_run_hardly_do(emulator):
    runs, whole = [made(seed, 25) for seed in range(5, 8)], made(5, 25, count=3000)
    together = emulator.calibrate_together(runs)
    assert 3**-0.5 < width(together) / width(emulator.calibrate(runs[0])) < 0.95
    assert together.summary().at["heat", "lower"] < 25 < together.summary().at["heat", "upper"]
    assert not together.warnings
    portions = emulator.calibrate_together([whole[start::3] for start in range(3)])
    assert width(portions) > 0.9 * width(emulator.calibrate(whole))


def test_replicates_that_disagree_warn_and_copies_are_refused(emulator):
    (warning,) = emulator.calibrate_together({"x": made(1, 20), "y": made(2, 40)}).warnings
    assert "disagree" in warning
    assert "x against y" in warning
    with pytest.raises(InputError, match="same particles"):
        emulator.calibrate_together([made(1, 20), made(1, 20)[::-1]])


def mixed(seed, first, second, share=0.5, count=200):
    larger = round(share * count)
    return pd.concat([made(seed, *first, count=larger), made(seed + 50, *second, count=count - larger)])


def blend_probabilities(emulator, samples):
    return emulator.calibrate_each(list(samples)).diagnostics["blend_probability"]


@pytest.mark.parametrize("count", [40, 200])  # compared with the reserve, and with the whole runs
def test_blends_are_noticed_and_pure_samples_are_not(emulator, count):
    pure = blend_probabilities(emulator, (made(seed, 14 + 3 * seed, count=count) for seed in range(12)))
    blends = blend_probabilities(emulator, (mixed(seed, [15], [40], count=count) for seed in range(6)))
    assert (pure > 0.5).sum() <= 1
    assert pure.median() < 0.15
    assert blends.min() > 0.5


def test_every_question_warns_of_a_blend(emulator):
    blend = mixed(1, [20], [38])
    assert any("--blend" in warning for warning in emulator.calibrate(blend).warnings)
    together = emulator.calibrate_together({"x": blend, "y": made(3, 29)})
    assert any("--blend" in warning for warning in together.warnings)
    assert "seem to be blends: x." in " ".join(together.diagnostics["notes"])
    with pytest.warns(UserWarning, match="The first sample") as issued:
        emulator.same_conditions(blend, made(3, 29))
    assert any("seems to be a blend" in str(each.message) for each in issued)


def test_too_few_particles_keep_the_prior_probability_and_are_not_taken_apart(emulator):
    sample = mixed(1, [15], [45], count=8)
    assert emulator.calibrate(sample).diagnostics["blend_probability"] == PRIOR_PROBABILITY
    with pytest.raises(InputError, match="20 particles"):
        emulator.calibrate_blend(sample)


@pytest.mark.parametrize("share", [0.5, 0.75])
def test_parts_that_lie_apart_are_told_as_well_as_each_alone(emulator, share):
    sample = mixed(2, [14, "wet"], [46], share)
    blend, larger = emulator.calibrate_blend(sample), round(share * len(sample))
    parts = sorted(blend.parts, key=lambda part: part.draws["heat"].mean()) if share == 0.5 else blend.parts
    for part, rows in zip(parts, (sample[:larger], sample[larger:]), strict=True):
        alone = emulator.calibrate(rows)
        assert part.draws["heat"].mean() == pytest.approx(alone.draws["heat"].mean(), abs=1.2)
        assert 0.85 < width(part) / width(alone) < 1.5
    assert parts[0].probabilities["feed", "wet"] > 0.9 < parts[1].probabilities["feed", "solid"]
    _, lower, upper = blend.share_summary()
    assert share - 0.1 < lower < share < upper < share + 0.1
    assert blend.probability > 0.9
    assert not blend.warnings


def test_parts_that_overlap_get_wide_intervals_and_a_foreign_sample_a_warning(emulator):
    blend = emulator.calibrate_blend(mixed(3, [28], [33], 0.7))
    assert width(blend.parts[1]) > 2 * width(emulator.calibrate(made(3, 33, count=60)))
    assert blend.share.std() > 0.1
    foreign = emulator.calibrate_blend(mixed(3, [15], [45]).eval("c = c + 2"))
    assert "does not resemble the study" in foreign.warnings[0]


def test_a_batch_and_a_blend_are_saved_whole(emulator, tmp_path):
    answers = emulator.calibrate_each({"a/b": made(1, 20), "kind": made(2, 40), "bad": made(1, 20)[:0]})
    for result in (answers, emulator.calibrate_blend(mixed(1, [15], [40]), {"feed": "solid"})):
        result.save(tmp_path / "saved")
        loaded = jaxbass.load(tmp_path / "saved")
        assert loaded.summary().equals(result.summary())
        assert repr(loaded) == repr(result)


def test_weighing_agrees_with_the_posterior_and_is_bounded(emulator):
    sample = made(9, 30)
    recipes = {
        "exact": {"feed": "solid", "heat": 32},
        "narrow": {"feed": "solid", "heat": (31.99, 32.01)},
        "solid": {"FEED": "Solid"},
        "far": {"feed": "wet", "heat": 12},
    }
    weights = emulator.weigh(sample, recipes)
    ratios = weights["log10_ratio"]
    assert ratios["narrow"] == pytest.approx(ratios["exact"], abs=0.01)
    odds = emulator.calibrate(sample).probabilities["feed", "solid"] / 0.5
    # One seed's ratio has a Monte Carlo SD of 0.04.
    again = [emulator.weigh(sample, recipes, seed=seed).at["solid", "log10_ratio"] for seed in range(1, 6)]
    assert np.mean([ratios["solid"], *again]) == pytest.approx(np.log10(odds), abs=0.06)
    assert ratios["far"] == -np.log10(RUNS + 1)
    assert list(weights["explains"]) == list(~weights["bounded"]) == [True, True, True, False]
    assert weights["probability"].sum() == pytest.approx(1)


def test_ratios_say_when_nothing_explains_the_sample(emulator):
    with pytest.warns(UserWarning, match="None of the recipes explains"):
        emulator.weigh(made(1, 45), {"A": {"heat": 15}, "B": {"heat": (20, 25)}})
    foreign = [made(seed, 30).eval("c = 10 + (a - 10) * 0.999 + c / 1000") for seed in (1, 2)]
    with pytest.warns(UserWarning, match="sample does not resemble the study"):
        assert len(emulator.same_conditions(*foreign).warnings) == 2


def test_one_recipe_is_told_from_two(emulator):
    assert emulator.same_conditions(made(1, 20), made(2, 20)) > 0.5
    assert emulator.same_conditions(made(1, 20), made(2, 40)) == -np.log10(RUNS + 1)


def test_the_particle_method_answers_the_same_questions(study):
    emulator = jaxbass.train(study, "particle", components=2, iterations=200)
    emulator.measure_record = None  # the track record is tested elsewhere, and is most of the cost
    a, b, quick = made(1, 20, count=30), made(2, 20, count=30), {"steps": 100}
    assert emulator.same_conditions(a, b, **quick) > 0
    assert emulator.calibrate_blend(mixed(1, [15], [45], count=30), **quick).probability > 0.5
    assert emulator.weigh(a, {"A": {"heat": 20}, "B": {"heat": 40}}, **quick).at["A", "probability"] > 0.9
    assert emulator.calibrate_together([a, b], **quick).summary().at["heat", "estimate"] == pytest.approx(
        20, abs=4
    )


@pytest.mark.parametrize("text", ["20 to 30", "20..30", "20-30", "20 – 30 °C", "20 °C to 30,0 °C"])
def test_a_range_is_read_as_people_type_it(emulator, text):
    table = pd.DataFrame({"name": ["A"], "heat": [text], "feed": ["wet or solid"]})
    recipe = read_recipes(table, emulator.inputs, Beliefs({}, {}, {}))["A"]
    assert recipe == ({}, {"heat": (20, 30)}, {"feed": {"solid": 0.5, "wet": 0.5}})


@pytest.mark.parametrize(
    ("recipes", "message"),
    [
        ({"A": {"haet": 20}}, "Recipe A: There is no condition 'haet'"),
        ({"A": {"heat": (30, 20)}}, "must be a pair"),
        ({"A": {"heat": "20:30"}}, "Recipe A"),
        ({"A": {"heat": np.nan}}, "names none"),
        ({"A": {"feed": "wet"}}, "solid is known"),
        ({"heat": 20}, "must be a table"),
        ({}, "no recipes"),
    ],
)
def test_bad_recipes_are_refused(emulator, recipes, message):
    with pytest.raises(InputError, match=message):
        emulator.weigh(made(1, 20), recipes, {"feed": "solid"})


def test_evaluate_scores_both_kinds_of_ratio(study, tmp_path):
    runs = study.subset(f"r{i}" for i in range(RUNS) if i % 20 < 10)
    result = jaxbass.evaluate(runs, folds=2, groups="heat", ratios=True, forward="linear")
    scores = result.ratio_scores.set_index("question")
    assert scores[["true_cases", "false_cases"]].to_numpy().tolist() == [[20, 20 * 18], [10, 80]]
    assert (scores["cllr"] < 0.8).all()
    covered = result.coverage.set_index("level")["coverage"]
    assert covered[0.95] == result.metrics["coverage"].mean() > covered[0.3]
    result.save(tmp_path / "saved")
    assert jaxbass.load(tmp_path / "saved").ratio_scores.equals(result.ratio_scores)
    page = jaxbass.write_report(result, tmp_path / "report")
    assert all(words in page.read_text("utf-8") for words in ["Cllr", "clearly better", "heat (°C)"])
    written = {path.name for path in page.parent.glob("[!.]*")}
    assert written == {"report.html", *evaluation_files(["joint"])}


def test_the_commands_write_what_python_gives(emulator, tmp_path, monkeypatch):
    def run(line):
        return CliRunner().invoke(main, line, catch_exceptions=False).output

    monkeypatch.chdir(tmp_path)
    emulator.study_name = "<b>kiln</b>"
    emulator.save("model")
    Path("in").mkdir()
    for seed, heat in enumerate([20, 20, 40]):
        made(seed, heat).to_csv(f"in/S{seed}.csv", index=False)
    Path("recipes.csv").write_text("recipe;heat;feed\n=A;19,5;solid\n<b>B</b>;35 to 45;\n")

    assert "--each" in run("calibrate model in --out refused")
    assert "3 of 3 samples calibrated" in run("calibrate model in --each --out each")
    assert len(pd.read_csv("each/explanation.csv").groupby(["sample", "feature"])) == 9
    assert "combines 2 replicates" in run("calibrate model in/S0.csv in/S1.csv --together --out together")
    assert "only one of" in run("calibrate model in --each --blend --out refused")
    assert "The blend may be about even" in " ".join(
        run("calibrate model in/S1.csv in/S2.csv --blend --out blend").split()
    )
    assert {path.name for path in Path("blend").glob("[!.]*")} == {"report.html", *blend_files()}
    assert "under recipe =A" in run("weigh model in/S0.csv --recipes recipes.csv --out weigh")
    assert "at least 41 times" in run("compare model in/S0.csv in/S2.csv --out compare")
    written = jaxbass.read_table("weigh/ratios.csv")["log10_ratio"]
    np.testing.assert_allclose(written, emulator.weigh("in/S0.csv", "recipes.csv")["log10_ratio"])
    assert list(pd.read_csv("each/summary.csv")["sample"]) == ["S0", "S1", "S2"]
    for folder in ("each", "together", "blend", "weigh", "compare"):
        page = re.sub('src=".*?"', "", Path(folder, "report.html").read_text("utf-8"))
        assert all(fact in page for fact in ["&lt;b&gt;kiln", "heat (°C)", "10 to 50", "held the truth in"])
        assert not re.search("<b>|rhat|resemblance_p|blend_p", page)
