import json
import os
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxbass
from experiments import all_methods, figures, particle_size, planning
from experiments.pool import run_in_workers
from experiments.public_studies import PUBLIC_STUDIES
from experiments.shared import Setting, Source, differences, main, scores

ROOT = Path(__file__).parents[1]
SIMULATED = Source(reading={"conditions": ["x1", "x2"]}, knobs={"runs": 24, "particles": 20})
SETTING = Setting({0: SIMULATED}, [], None, "area", None, quick=False)


def test_quick_runs_write_every_table_and_figure_then_resume_and_take_a_study_by_path(tmp_path):
    """One test, since its steps share what the first one compiles."""

    def run(*arguments):
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
        command = [sys.executable, "-W", "error", *map(str, arguments)]
        done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def average(name, score, **where):
        table = pd.read_csv(out / f"{name}.csv")
        return table.loc[(table[list(where)] == pd.Series(where)).all(axis=1), score].mean()

    out = tmp_path / "out"
    assert run("-m", "experiments", "--quick", "--out", out).count("Wrote") == 8
    covered = {method: average("discrepancy", "coverage", method=method) for method in ("joint", "product")}
    assert covered["product"] < covered["joint"] - 0.1
    assert average("discrepancy", "coverage", method="joint") > 0.8
    assert average("curves", "rmse_over_sd", method="with outline", condition="x3") < 0.75
    assert average("curves", "rmse_over_sd", method="scalars alone", condition="x3") > 0.9
    first, apart = (
        average("feed_first", "rmse", method=m) for m in ("classified first", "known, a model each")
    )
    assert first != apart  # some runs are misclassified, and get the other feed's model
    assert set(pd.read_csv(out / "leave_one_run_out.csv")["runs"]) == {"solid", "solution", "together"}
    assert json.loads((out / "curves.json").read_text())["command"] == [
        "python -m experiments --quick --out DIR"
    ]

    figures.main([str(out)], standalone_mode=False)
    assert len(list(out.glob("*.png"))) == len(list(out.glob("*.pdf"))) == 10

    before = (out / "all_methods.csv").read_bytes()
    min((out / "jobs").iterdir(), key=lambda path: pd.read_parquet(path)["method"][0] != "ridge").unlink()
    assert "[1/1] method ridge" in run("-m", "experiments", "--quick", "--out", out)
    assert (out / "all_methods.csv").read_bytes() == before

    study, own = tmp_path / "own.csv", tmp_path / "own"
    jaxbass.simulate(runs=24, particles=40).rename(columns={"feed": "kind"}).to_csv(study, index=False)
    options = ["--conditions", "kind,x1,x3", "--features", "area,solidity", "--by", "kind", "--quick"]
    run("experiments/planning.py", study, *options, "--out", own)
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


def test_a_job_is_known_by_its_work_and_its_files_contents(tmp_path):
    def key(name, seed, **options):
        jaxbass.simulate(seed, runs=5, particles=3).to_csv(tmp_path / name, index=False)
        return SETTING.job(0, Source((str(tmp_path / name),), {"conditions": ["x1"]}), {}, **options).key

    assert key("a.csv", 0) == key("moved.csv", 0)
    sieves = [particle_size.Sieve("area", kind) for kind in particle_size.KEPT]
    assert len({key("a.csv", 0), key("a.csv", 1), *(key("a.csv", 0, alter=each) for each in sieves)}) == 7


def test_sieves_keep_the_sizes_that_they_name():
    sample = pd.DataFrame({"area": np.random.default_rng(0).permutation(600)})
    kept = {kind: sorted(particle_size.Sieve("area", kind)(sample)["area"]) for kind in particle_size.KEPT}
    assert kept["smallest third"] + kept["largest third"] == [*range(200), *range(400, 600)]
    assert kept["smallest half dropped"] == list(range(300, 600))
    assert np.mean(kept["lower magnification"]) == pytest.approx(400, abs=25)


def test_planning_trains_on_the_stated_number_of_runs_and_scores_none_twice():
    jobs = [job for job in planning.jobs(SETTING) if job.labels.get("runs") == 20]
    runs = [job.source.study().design.index for job in jobs if job.options["method"] == "joint"]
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
    jobs = [
        job
        for job in all_methods.jobs(replace(SETTING, studies=tmp_path))
        if job.options["method"] == "ridge"
    ]
    rows = pd.concat([job.work(job.source.study(), **job.options).assign(**job.labels) for job in jobs])
    assert rows.groupby("study")["group"].nunique().to_dict() == {"bubbles": 24, "bubbles, grouped": 4}
    tables = all_methods.tables(
        pd.concat([rows.assign(method=m) for m in all_methods.METHODS], ignore_index=True)
    )
    assert set(tables["public_studies_credits"]["credit"]) == {bubbles.credit}
    assert not any({"run", "truth", "estimate"} & set(table) for table in tables.values())


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="only Linux pins processes")
def test_workers_are_pinned_and_outlive_a_failed_job():
    cores = os.sched_getaffinity(0)
    jobs = {"bad": partial(int, "x"), "cores": partial(os.sched_getaffinity, 0)}
    done = dict(run_in_workers(jobs, len(cores)))
    assert isinstance(done["bad"].exception(), ValueError)
    assert len(done["cores"].result() & cores) == 1
