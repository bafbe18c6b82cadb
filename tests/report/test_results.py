import hashlib
import html
import re
import shlex

import pandas as pd
import pytest

import jaxbass
from jaxbass import InputError, Posterior, report
from jaxbass.report.contents.calibrations import calibration_files
from jaxbass.report.contents.evaluations import evaluation_files

NAMES = ["<b>a</b>", "=1+1", "$x_1$", "a/b"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def test_a_calibration_is_written_whole_and_its_names_stay_text(posterior_of, tmp_path):
    source = tmp_path / "my <i>sample.csv"
    source.write_bytes(b"area\n1\n")
    command = ["jaxbass", "calibrate", str(source), "--known", "a=$(b); c"]
    posterior = posterior_of(told=NAMES, resembles_study=False, notes=["<b>note</b>"])
    columns = {
        "misfit": 9.0,
        "spread_misfit": 0.5,
        "value": 9.0,
        "lower": 3.0,
        "upper": 5.0,
        "least": 1.0,
        "most": 8.0,
    }
    columns |= {f"carries {name}": 0.5 for name in posterior.draws}
    posterior.explanation = pd.DataFrame(columns, pd.Index(NAMES, name="feature"))
    provenance = report.Provenance.of([source], {"seed": 1234}, command)
    page = report.write_report(posterior, tmp_path / "out", level=0.9, provenance=provenance).read_text(
        "utf-8"
    )

    assert page.index("does not resemble") < page.index("90% interval") < page.index("<img")
    assert not re.search("<[bi]>", page)
    assert all(html.escape(name) in page for name in NAMES)
    assert [link[:15] for link in re.findall('(?:src|href)="(.*?)"', page)] == ["data:image/png;"] * 3
    assert shlex.split(html.unescape(re.search("<pre>(jaxbass .*)</pre>", page)[1])) == command
    assert all(fact in page for fact in [hashlib.sha256(b"area\n1\n").hexdigest(), "1234", pd.__version__])

    written = contents(tmp_path / "out")
    assert set(written) == {"report.html", *calibration_files()}
    assert written["posterior.pdf"].startswith(b"%PDF")
    assert b"\n'=1+1," in written["summary.csv"]
    summary = jaxbass.read_table(tmp_path / "out/summary.csv").set_index("condition")
    pd.testing.assert_frame_equal(summary, posterior.summary(0.9), check_index_type=False)
    assert written["probabilities.csv"].startswith(b"condition,level,probability\nfeed,solid,0.89")
    assert jaxbass.load(tmp_path / "out/posterior.jaxbass").draws.equals(posterior.draws)


def test_a_new_result_removes_stale_files_and_no_others(evaluation_of, tmp_path):
    report.write_report(evaluation_of({"x1": 0.3}, ["joint", "../a/b"], feed=True), tmp_path)
    assert {"estimates--a-b.png", "probabilities.csv", "probabilities.pdf"} < set(contents(tmp_path))
    assert set(contents(tmp_path)) <= {"report.html", *evaluation_files(["joint", "../a/b"])}
    (tmp_path / "estimates-for-paper.png").write_text("mine")
    report.write_report(evaluation_of({"x1": 0.3}), tmp_path)
    assert set(contents(tmp_path)) == {
        *(
            "report.html",
            "evaluation.jaxbass",
            "predictions.csv",
            "metrics.csv",
            "comparison.csv",
            "diagnostics.csv",
            "estimates-for-paper.png",
        ),
        *("errors.png", "errors.pdf", "estimates-joint.png", "estimates-joint.pdf"),
    }


def test_only_categorical_conditions_make_a_report(evaluation_of, posterior_of, tmp_path):
    result = evaluation_of(feed=True)
    details = result.details.query("condition == 'feed'")
    result = result.of(details, result.probabilities, result.diagnostics, result.options, [])
    assert "right in 100% of runs" in report.write_report(result, tmp_path / "a").read_text("utf-8")
    assert "most likely solid" in report.write_report(posterior_of((), ()), tmp_path / "b").read_text("utf-8")


@pytest.fixture(scope="module")
def earlier(posterior_of, tmp_path_factory):
    """A folder that holds a calibration, which no test here may change."""
    folder = report.write_report(posterior_of(untold=()), tmp_path_factory.mktemp("earlier")).parent
    return folder, contents(folder)


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_a_failure_while_writing_leaves_the_earlier_result(earlier, posterior_of, monkeypatch, failure):
    def fail(self, path):
        raise failure

    folder, before = earlier
    monkeypatch.setattr(Posterior, "save", fail)
    with pytest.raises(failure):
        report.write_report(posterior_of(["other"], (), ()), folder)
    assert contents(folder) == before


def test_an_input_or_another_kind_of_report_is_never_replaced(earlier, posterior_of, evaluation_of, tmp_path):
    folder, before = earlier
    (tmp_path / "link.csv").symlink_to(folder / "summary.csv")
    with pytest.raises(InputError, match="overwrite the input"):
        report.write_report(posterior_of(), folder, provenance=report.Provenance.of([tmp_path / "link.csv"]))
    with pytest.raises(InputError, match="earlier calibration"):
        report.write_report(evaluation_of(), folder)
    assert contents(folder) == before


def test_a_users_own_file_is_replaced_only_with_overwrite(posterior_of, tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(InputError, match=r"summary\.csv.*overwrite=True"):
        report.write_report(posterior_of(untold=(), levels=()), tmp_path)
    assert contents(tmp_path) == {"summary.csv": b"mine"}
    report.write_report(posterior_of(untold=(), levels=()), tmp_path, overwrite=True)
    assert contents(tmp_path)["summary.csv"].startswith(b"condition,")
