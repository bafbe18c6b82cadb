import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxbass.basics.answer import rounded
from jaxbass.calibration.wording import posterior_answer
from jaxbass.report.findings import evaluation_answer


def test_a_posterior_says_what_was_told_and_what_was_not(posterior_of):
    answer = posterior_answer(posterior_of(), level=0.5)
    told, untold = answer.table.to_dict("records")
    lower, upper = map(float, told["50% interval"].split(" to "))
    assert (float(told["estimate"]), upper - lower) == pytest.approx((30, 2 * 2 * 0.674), abs=0.15)
    assert (told["against the prior"], untold["against the prior"]) == (
        "93% less uncertain",
        "could not be told",
    )
    assert answer.sentences[:2] == [
        "The sample resembles the study's runs.",
        "feed is most likely solid (solid 90%, solution 10%).",
    ]
    assert answer.sentences[2].startswith("Could not be told from this sample: x2.")
    assert not answer.warnings


@pytest.mark.parametrize(
    ("check", "words"), [("resembles_study", "does not resemble"), ("converged", "did not converge")]
)
def test_a_failed_check_is_the_first_thing_printed(posterior_of, check, words):
    first_line = repr(posterior_of(**{check: False})).splitlines()[0]
    assert first_line.startswith("WARNING")
    assert words in first_line


def test_a_check_that_was_not_made_is_not_called_passed(posterior_of):
    assert "was not checked" in repr(posterior_of(resembles_study=None))


def test_names_stay_text_in_a_notebook(posterior_of):
    html = posterior_of(told=["<b>a</b>"], untold=["<b>c</b>"], levels=["<b>d</b>", "e"])._repr_html_()
    assert "<b>" not in html
    assert all(f"&lt;b&gt;{name}&lt;/b&gt;" in html for name in "acd")


@settings(derandomize=True, deadline=None)
@given(centre=st.floats(-1e8, 1e8), width=st.floats(0.01, 1e3), exponent=st.integers(-12, 12))
def test_rounding_loses_little_of_an_interval_in_any_units(centre, width, exponent):
    unit = 10.0**exponent
    ends = [centre * unit, (centre + width) * unit]
    assert list(map(float, rounded(ends, width * unit))) == pytest.approx(
        ends, abs=0.051 * width * unit, rel=0
    )


def test_an_evaluation_says_what_was_told_and_what_was_not(evaluation_of):
    answer = evaluation_answer(evaluation_of(feed=True))
    assert "Told better than by guessing: x1, feed." in answer.sentences[1]
    assert answer.sentences[1].endswith("than guessing): x2.")
    assert not answer.warnings


def test_overconfident_intervals_are_a_warning(evaluation_of):
    (warning,) = evaluation_answer(evaluation_of({"x1": 0.3}, claimed=0.5)).warnings
    assert "too seldom for x1" in warning


def test_one_unconverged_run_is_a_warning_but_one_unusual_run_is_not(evaluation_of):
    answer = evaluation_answer(evaluation_of(converged=["R4"], resembles_study=["R7"]))
    (warning,) = answer.warnings
    assert "did not converge for 1 of 40 runs (R4)" in warning
    assert "(R7) did not resemble" in answer.sentences[-1]


def test_many_unusual_runs_are_a_warning(evaluation_of):
    (warning,) = evaluation_answer(evaluation_of(resembles_study=[f"R{run}" for run in range(9)])).warnings
    assert "9 of 40 runs" in warning
