import operator
import os
import time
from functools import partial
from importlib import import_module
from pkgutil import iter_modules
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.signal import lfilter

import benchmarks
from benchmarks import agreement, floors, sections
from benchmarks.__main__ import main
from benchmarks.particles import effective_draws
from benchmarks.regression import distinct_term_sets
from benchmarks.table import Row, duration, markdown
from benchmarks.timing import marginal_cost, run_python


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({"warm": 1, "rival": 20, "speedup": 20}, "yes"),
        ({"first": 0.1, "warm": 1, "rival": 19.9, "speedup": 20}, "no"),
        ({"warm": 1, "speedup": 20}, ""),
        ({"warm": 1, "rival": 30}, ""),
        ({"warm": 1, "rival": 30, "speedup": 20, "provisos": {"RMSE": np.False_}}, "no"),
        ({"warm": 1, "rival": 30, "speedup": 20, "provisos": {"RMSE": None}}, ""),
        ({"warm": 10, "rival": 1, "growth": 11}, "yes"),
        ({"warm": 12, "rival": 1, "growth": 11}, "no"),
        ({"first": 9, "warm": 2, "limit": 3}, "yes"),
        ({"first": 9, "limit": 3}, "no"),
        ({"failed": True}, "FAILED"),
    ],
)
def test_a_target_is_met_only_if_all_of_it_was_measured_and_held(fields, verdict):
    assert Row("work", **fields).verdict == verdict


def test_the_table():
    rows = [Row("a|b", 2.345, 2.5e-7, 5e-3, speedup=1e4, note="two\nlines"), Row("alone", warm=0.99996)]
    assert markdown(["Device: CPU"], rows).splitlines() == [
        "- Device: CPU",
        "",
        "| work | first call | warm | rival | ratio | target | met | notes |",
        "| --- | --- | --- | --- | --- | --- | --- | --- |",
        r"| a\|b | 2.35 s | 250 ns | 5 ms | 20,000× | ≥ 10,000× | yes | two lines |",
        "| alone |  | 1 s |  |  |  |  |  |",
    ]
    assert duration(2e-10) == "0.2 ns"


def test_marginal_cost_leaves_out_compilation_and_fixed_costs():
    compiling = [30.0]
    assert marginal_cost(lambda steps: (compiling or [0]).pop() + 2 + 1e-5 * steps, 200) == pytest.approx(
        1e-5
    )


def test_a_floor_is_set_by_the_scarcer_resource():
    rates = floors.Rates(operations=100, bytes=10)
    assert floors.Work(200, 10).floor(rates) == 2
    assert floors.Work(200, 50).floor(rates) == 5
    assert floors.Work(200, 50).beside(15, rates).startswith("3× its floor of 5 s")


def test_effective_draws_follow_each_chains_slowest_condition():
    draws = np.random.default_rng(0).normal(size=(8, 4000, 2))
    draws[..., 1] = lfilter([1], [1, -0.8], draws[..., 1])
    assert effective_draws(draws) == pytest.approx(8 * 4000 * 0.2 / 1.8, rel=0.15)
    draws[..., 0] = 0.3
    assert effective_draws(draws) == 8


def test_sets_of_terms_are_distinct_whatever_their_order_and_idle_slots():
    knots = np.array([[1, 2, 7], [2, 1, 8], [1, 3, 7]])[..., None]
    part = SimpleNamespace(terms=[knots], active=np.tile([True, True, False], (3, 1)))
    assert distinct_term_sets(SimpleNamespace(parts=[part])) == 2


def test_the_gap_shows_one_wrong_answer_among_many():
    reference, other = np.random.default_rng(0).normal(size=(2, 4, 50))
    assert agreement.gap(reference, other) < agreement.LARGEST_GAP
    other[:, 7] += 8
    assert agreement.gap(reference, other) > agreement.LARGEST_GAP


def test_sections_exist_and_are_chosen_by_name_or_group():
    for module, function, *_ in sections.SECTIONS.values():
        assert callable(getattr(import_module(f"benchmarks.{module}"), function))
    assert sections.chosen(["evaluate", "fit", "fit"], "cpu") == [
        "evaluate-joint",
        "evaluate-particle",
        "fit",
    ]
    assert sections.chosen([], "gpu")[0] == "checks"
    assert not {"accuracy", "validation"} & {*sections.chosen([], "cpu")}
    result = CliRunner().invoke(main, ["--only", "fit,nothing"])
    assert result.exit_code == 2
    assert "nothing" in result.output


@pytest.mark.parametrize("name", [module.name for module in iter_modules(benchmarks.__path__)])
def test_each_benchmark_finds_what_it_imports_from_the_package(name):
    assert import_module(f"benchmarks.{name}").__doc__


@pytest.mark.parametrize(
    ("ending", "seconds", "note"),
    [(partial(time.sleep, 600), 8, "stopped after 8 s"), (partial(os._exit, 1), None, "its process died")],
)
def test_a_section_that_hangs_or_dies_keeps_its_rows_and_is_named(ending, seconds, note):
    section = partial(map, operator.call, [partial(Row, "first"), ending])
    assert list(sections.rows_of(section, "slow", seconds)) == [
        Row("first"),
        Row("slow", note=note, failed=True),
    ]


def test_a_process_that_fails_is_not_timed():
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        run_python(["-c", "1 / 0"])
