import json
import os
import runpy
import sys
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxbass
from experiments import all_methods, figures, particle_size, planning
from experiments.__main__ import EXPERIMENTS
from experiments.pool import run_in_workers
from experiments.public_studies import PUBLIC_STUDIES
from experiments.shared import Setting, Source, differences, main, scores

ROOT = Path(__file__).parents[1]
SIMULATED = Source(reading={"conditions": ["x1", "x2"]}, knobs={"runs": 24, "particles": 20})
SETTING = Setting({0: SIMULATED}, [], None, "area", None, quick=False)


def test_quick_runs_write_every_table_and_figure_then_resume_and_take_a_study_by_path(
    tmp_path, monkeypatch, capsys
):
    """One test in one process, since its steps share what the first one compiles."""

    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            runpy.run_path(str(ROOT / "experiments" / script), run_name="__main__")
        said = capsys.readouterr()
        assert ended.value.code == 0, said.err
        return said.out

    def folds():
        return {path: path.stat().st_mtime_ns for path in (out / "checkpoints").iterdir()}

    def average(name, score, **where):
        table = pd.read_csv(out / f"{name}.csv")
        return table.loc[(table[list(where)] == pd.Series(where)).all(axis=1), score].mean()

    out = tmp_path / "out"
    assert run("__main__.py", "--quick", "--out", out).count("Wrote") == 10
    covered = {method: average("discrepancy", "coverage", method=method) for method in ("joint", "product")}
    assert covered["product"] < covered["joint"] - 0.1
    assert average("curves", "rmse_over_sd", method="with outline", condition="x3") < 0.75
    assert average("curves", "rmse_over_sd", method="scalars alone", condition="x3") > 0.9
    first, apart = (
        average("feed_first", "rmse", method=m) for m in ("classified first", "known, a model each")
    )
    assert first != apart  # some runs are misclassified, and get the other feed's model
    modules = [import_module(f"experiments.{name}") for name in EXPERIMENTS]
    declared = {name for module in modules for name in module.table_names(SETTING)}
    assert {path.stem for path in out.glob("*.csv")} == declared
    assert set(pd.read_csv(out / "leave_one_run_out.csv")["runs"]) == {"solid", "solution", "together"}
    assert json.loads((out / "curves.json").read_text())["command"] == [
        "python -m experiments --quick --out DIR"
    ]

    figures.main([str(out)], standalone_mode=False)
    assert len(list(out.glob("*.png"))) == len(list(out.glob("*.pdf"))) == 12

    before, saved = (out / "all_methods.csv").read_bytes(), folds()
    run("all_methods.py", "--quick", "--out", out)
    assert folds() == saved
    for path in out.glob("checkpoints/gp-*"):
        path.unlink()
    run("all_methods.py", "--quick", "--out", out)
    assert [path.name[:3] for path, _ in folds().items() - saved.items()] == ["gp-"] * 2
    assert (out / "all_methods.csv").read_bytes() == before
    assert json.loads((out / "all_methods.json").read_text())["resumed"]

    study, own = tmp_path / "own.csv", tmp_path / "own"
    jaxbass.simulate(runs=24, particles=40).rename(columns={"feed": "kind"}).to_csv(study, index=False)
    options = ["--conditions", "kind,x1,x3", "--features", "area,solidity", "--by", "kind", "--quick"]
    run("planning.py", study, *options, "--out", own)
    pd.testing.assert_frame_equal(*(pd.read_csv(folder / "planning_runs.csv") for folder in (own, out)))
    assert not json.loads((own / "planning_particles.json").read_text())["simulated"]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("curves", ["--quick", "--out", str(ROOT / "results")], "holds the project's full results"),
        ("curves", ["study.csv"], "--conditions"),
        ("feed_first", ["--quick", "--conditions", "x1,x2"], "--by"),
        ("particle_size", ["--quick", "--size", "aera"], "area"),
        ("all_methods", ["--quick", "--studies", str(ROOT / "tests")], "holds none of bubbles"),
    ],
)
def test_bad_options_get_one_message(name, arguments, message, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    with pytest.raises(SystemExit, match="1"):
        main(name)
    assert message in capsys.readouterr().err


def test_a_users_table_stops_an_experiment_before_its_work(tmp_path, monkeypatch, capsys):
    (tmp_path / "emulators_differences.csv").write_text("mine")
    monkeypatch.setattr(sys, "argv", ["emulators", "--quick", "--out", str(tmp_path)])
    with pytest.raises(SystemExit, match="1"):
        main("emulators")
    assert "--overwrite" in capsys.readouterr().err
    assert os.listdir(tmp_path) == ["emulators_differences.csv"]


def test_trials_are_shared_only_if_their_work_is_the_same():
    def text(source=SIMULATED, labels=None, **options):
        return SETTING.trial(0, source, labels or {}, **options).work_text

    assert text() == text(labels={"method": "bass"}, forward=None)
    sieves = [particle_size.Sieve("area", kind) for kind in particle_size.KEPT]
    assert len({text(), text(SIMULATED.turn(seed=1)), *(text(alter=each) for each in sieves)}) == 7


def test_sieves_keep_the_sizes_that_they_name():
    sample = pd.DataFrame({"area": np.random.default_rng(0).permutation(600)})
    kept = {kind: sorted(particle_size.Sieve("area", kind)(sample)["area"]) for kind in particle_size.KEPT}
    assert kept["smallest third"] + kept["largest third"] == [*range(200), *range(400, 600)]
    assert kept["smallest half dropped"] == list(range(300, 600))
    assert np.mean(kept["lower magnification"]) == pytest.approx(400, abs=25)


def test_planning_trains_on_the_stated_number_of_runs_and_scores_none_twice():
    trials = [trial for trial in planning.trials(SETTING) if trial.labels.get("runs") == 20]
    runs = [trial.source.study().design.index for trial in trials if trial.options["method"] == "joint"]
    assert [round(0.9 * len(each)) for each in runs] == [20] * 3
    assert len(set().union(*runs)) == sum(map(len, runs))


def test_scores_and_differences_are_the_librarys():
    result = jaxbass.evaluate(SIMULATED.study(), "ridge", folds=3)
    rows = pd.concat([result.details.assign(seed=seed) for seed in (0, 1)], ignore_index=True)
    table, paired = scores(rows), differences(rows, [("ridge", "baseline")])
    assert table["rmse_over_sd"].tolist() == result.metrics["rmse_over_sd"].tolist() * 2
    assert np.allclose(table["width_over_sd"], table["width"] * table["rmse_over_sd"] / table["rmse"])
    assert np.allclose(paired["difference"], result.compare("ridge")["difference"], rtol=0.02)


def test_public_studies_are_grouped_and_credited_and_their_tables_hold_no_run(tmp_path):
    bubbles = PUBLIC_STUDIES["bubbles"]
    names = dict(zip(["x1", "x2", "x4"], bubbles.conditions, strict=True))
    table = jaxbass.simulate(runs=24, particles=10, levels=2)[["run", *names, "area"]]
    table.rename(columns=names).to_csv(tmp_path / bubbles.file, index=False)
    trials = [
        trial
        for trial in all_methods.trials(replace(SETTING, studies=tmp_path))
        if trial.options["method"] == "ridge"
    ]
    rows = pd.concat(
        [trial.work(trial.source.study(), **trial.options).assign(**trial.labels) for trial in trials]
    )
    assert rows.groupby("study")["group"].nunique().to_dict() == {"bubbles": 24, "bubbles, grouped": 4}
    tables = all_methods.tables(
        pd.concat([rows.assign(method=m) for m in all_methods.METHODS], ignore_index=True)
    )
    assert set(tables["public_studies_credits"]["credit"]) == {bubbles.credit}
    assert not any({"run", "truth", "estimate"} & set(table) for table in tables.values())


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="only Linux pins processes")
def test_workers_are_pinned_and_outlive_a_failed_call():
    cores = os.sched_getaffinity(0)
    calls = {"bad": partial(int, "x"), "cores": partial(os.sched_getaffinity, 0)}
    done = dict(run_in_workers(calls, len(cores)))
    assert isinstance(done["bad"].exception(), ValueError)
    assert len(done["cores"].result() & cores) == 1
