import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import jaxbass
from jaxbass.evaluation.comparison import compare_errors


@pytest.fixture(scope="module")
def result(make_study):
    study = make_study(conditions=["feed", "x1", "x3"], runs=30)
    return jaxbass.evaluate(study, ["ridge", "gp"], folds=3)


def test_compare_agrees_with_the_metrics_and_tells_signal_from_none(result):
    table = result.compare("ridge").set_index("condition")
    metrics = result.metrics.query("method == 'ridge'").set_index("condition").drop("feed")
    for own, theirs in {"first": "rmse_over_sd", "second": "baseline_rmse_over_sd"}.items():
        assert table[own].tolist() == pytest.approx([*metrics[theirs], metrics[theirs].mean()])
    assert table.loc["x1", "upper"] < 0 < table.loc["x3", "upper"]
    assert not result.compare("GP", "gp")[["difference", "lower", "upper"]].any(axis=None)
    with pytest.raises(jaxbass.InputError, match="no method 'joint'"):
        result.compare("ridge", "joint")


def test_the_bootstrap_is_paired_and_as_wide_as_the_delta_method_says():
    rng = np.random.default_rng(0)
    first = rng.normal(size=2000)
    second = first + 0.2 * rng.normal(size=2000)
    influence = first**2 / (2 * first.std()) - second**2 / (2 * second.std())
    row = compare_errors(pd.DataFrame(first), pd.DataFrame(second), pd.Series(range(2000)), 0.95, 0).iloc[0]
    assert row["upper"] - row["lower"] == pytest.approx(2 * 1.96 * influence.std() / np.sqrt(2000), rel=0.1)


def test_copies_of_a_run_in_its_group_add_no_certainty(make_table, make_study):
    table = make_table()
    copies = pd.concat([table.assign(run=table["run"] + letter) for letter in "abcd"])
    grouped = jaxbass.evaluate(make_study(copies, ["x1"]), "ridge", groups="x1", folds=3)
    by_group = grouped.compare("ridge").iloc[0]
    grouped.details["group"] = grouped.details["run"]
    by_run = grouped.compare("ridge").iloc[0]
    assert by_group["upper"] - by_group["lower"] > 1.7 * (by_run["upper"] - by_run["lower"])


def test_compare_keeps_sample_sizes_apart(study):
    result = jaxbass.evaluate(study, "ridge", particles=[1, 20], folds=3)
    table = result.compare("ridge").query("condition == 'x1'")
    assert table["particles"].tolist() == [1, 20]
    assert table["first"].tolist() == pytest.approx(result.metrics["rmse_over_sd"].dropna().tolist())


def test_it_loads_as_it_was_saved(result, tmp_path, assert_same):
    result.save(tmp_path / "result.jaxbass")
    loaded = jaxbass.load(tmp_path / "result.jaxbass")
    assert_same(loaded, result)
    assert loaded.options == result.options


def test_it_prints_beside_the_baseline_and_names_stay_text(make_table, make_study):
    table = make_table().rename(columns={"x1": "<b>a</b>"}).assign(**{"<i>": lambda t: t["feed"]})
    result = jaxbass.evaluate(make_study(table, ["feed", "<i>", "<b>a</b>"]), "ridge", by="feed")
    assert "12 runs held out in 12 folds, with 95% intervals" in repr(result)
    assert "{:.2f} ({:.2f})".format(
        *result.metrics.loc[1, ["rmse_over_sd", "baseline_rmse_over_sd"]]
    ) in repr(result)
    page = result._repr_html_()
    assert "&lt;b&gt;a&lt;/b&gt;" in page
    assert "&lt;i&gt; has one value" in page
    assert "<b>" not in page
    assert "<i>" not in page


def test_reading_results_needs_no_jax():
    code = "import sys, jaxbass; jaxbass.Evaluation; sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
