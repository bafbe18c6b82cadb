import csv
import io
from types import SimpleNamespace

import click
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxbass import InputError
from jaxbass.beliefs import Beliefs
from jaxbass.cli.options import list_option
from jaxbass.cli.values import calibration_arguments, known_values
from jaxbass.encoding import InputSpace

MODEL = SimpleNamespace(
    conditions=["x1", "=1+1", "a=b", "feed"],
    categorical=["feed"],
    features=["area", "a/b"],
)


def arguments(**options):
    return calibration_arguments(dict.fromkeys(["bounds", "prior", "error", "steps"]) | options, MODEL)


def believed(known=None, **options):
    inputs = InputSpace.of(pd.DataFrame({"x1": ["-5 °C", "40 °C"], "a=b": ["1:00:00", "3:00:00"]}))
    return Beliefs.of(inputs, known_values(known, MODEL), arguments(**options).get("bounds"), None)


def as_list(*texts):
    command = click.command()(list_option("--names", "")(lambda names: names))
    return (
        CliRunner().invoke(command, [f"--names={text}" for text in texts], standalone_mode=False).return_value
    )


def test_lists_are_comma_separated_or_repeated():
    assert as_list("a, b,", '"c, d",e', "f") == ["a", "b", "c, d", "e", "f"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("ab,\"'= $/é", min_size=1).map(str.strip).filter(bool), min_size=1, max_size=4))
def test_any_name_can_be_given(names):
    row = io.StringIO()
    csv.writer(row, lineterminator="").writerow(names)
    assert as_list(row.getvalue()) == names


def test_known_values_are_parted_from_names_that_hold_signs():
    given = known_values([" X1 = -2e3", "=1+1=2", "a=b=3", "feed=007=x"], MODEL)
    assert given == {"x1": "-2e3", "=1+1": "2", "a=b": "3", "feed": "007=x"}


@pytest.mark.parametrize("text", ["−1.2", "(1.2)", "1.2-", "-1.2 °C"])
def test_numbers_are_read_as_they_are_in_a_table(text):
    assert believed([f"x1={text}"]).known == {"x1": -1.2}
    assert believed(bounds=[f"x1={text}:0"]).bounds == {"x1": (-1.2, 0)}


def test_bounds_may_be_times():
    low, high = believed(bounds=["a=b=1:00:00:2:30:00"]).bounds["a=b"]
    assert high == pytest.approx(2.5 * low)


def test_bounds_errors_and_level_probabilities():
    assert arguments() == {}
    assert arguments(bounds=["x1=-1:2.5"], error=["0.5"]) == {"bounds": {"x1": ("-1", "2.5")}, "error": 0.5}
    assert arguments(error=["a/b=0.1", "area=2"]) == {"error": {"a/b": 0.1, "area": 2}}
    levels = arguments(prior=["feed=a:b:0.5", "c:0.3", "feed=d:0.2"])
    assert levels == {"prior": {"feed": {"a:b": 0.5, "c": 0.3, "d": 0.2}}}


@pytest.mark.parametrize(
    ("text", "mean", "sd"),
    [
        ("normal:3:2", 3, 2),
        ("Uniform:2:8", 5, 3**0.5),
        ("triangular:1:2:6", 3, (7 / 6) ** 0.5),
        ("loguniform:1:2.718281828", 1.718282, 0.491971),
    ],
)
def test_a_prior_has_the_moments_that_its_text_implies(text, mean, sd):
    prior = arguments(prior=[f"x1={text}"])["prior"]["x1"]
    assert (prior.mean(), prior.std()) == pytest.approx((mean, sd), rel=1e-5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"bounds": ["x1=0"]}, "x1=LOW:HIGH"),
        ({"bounds": ["x1=0:nan"]}, "finite number"),
        ({"bounds": ["x1=0:40 °F"]}, "°C"),
        ({"bounds": ["x1=0:5%"]}, "°C"),
        ({"bounds": ["x1=0:<7"]}, "finite number"),
        ({"bounds": ["x1=0:1:<7"]}, "LOW:HIGH"),
        ({"bounds": ["x1=0:1", "5"]}, "decimals take a point"),
        ({"bounds": ["x1=0:1", "X1=0:2"]}, "twice"),
        ({"bounds": ["x11=0:1"]}, "Did you mean 'x1'"),
        ({"error": ["0", "5"]}, "decimals take a point"),
        ({"prior": ["x1=normal:0:-1"]}, "no normal distribution"),
        ({"prior": ["x1=gauss:0:1"]}, "normal, uniform"),
        ({"prior": ["x1=normal:0:1", "x1=normal:0:2"]}, "twice"),
        ({"prior": ["feed=solid"]}, "LEVEL:PROBABILITY"),
    ],
)
def test_a_malformed_value_is_explained(options, words):
    with pytest.raises(InputError, match=words):
        believed(**options)
