import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import jax
import pandas as pd
import pytest

import jaxbass
from jaxbass import Posterior
from jaxbass.evaluation import running

RIDGE = "evaluate study.csv --conditions feed,x1 --known feed --method ridge --folds 3"


@pytest.fixture
def run(jaxbass_command):
    jaxbass_command("simulate --runs 24 --particles 20 --seed 2 --out study.csv")
    return jaxbass_command


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def said_and_loaded(*words):
    command = [sys.executable, "-X", "importtime", "-m", "jaxbass", *words]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return done.stdout, {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_loads_no_heavy_library():
    said, loaded = said_and_loaded("evaluate", "--help")
    assert "--conditions" in said
    assert loaded & {"click", "jax", "numpy", "pandas", "matplotlib"} == {"click"}


def test_a_plain_csv_is_read_without_the_libraries_for_odd_ones(tmp_path):
    jaxbass.simulate(runs=24, particles=20).to_csv(tmp_path / "study.csv", index=False)
    said, loaded = said_and_loaded("inspect", tmp_path / "study.csv", "--conditions", "feed,x1")
    assert "24 runs" in said
    assert loaded & {"pandas", "clevercsv", "bs4", "jax", "matplotlib"} == {"pandas"}


def test_every_option_is_documented():
    from jaxbass.cli import main

    page = (Path(__file__).parents[2] / "docs/commands.md").read_text("utf-8")
    flags = {flag for command in main.commands.values() for option in command.params for flag in option.opts}
    assert [flag for flag in flags if flag.startswith("--") and flag not in page] == []


def test_inspect_lists_the_columns_or_describes_the_study(run):
    assert "text: run, feed" in run("inspect study.csv").stdout
    account = run("inspect study.csv --conditions FEED --conditions x1").stdout
    assert "24 runs, 480 particles (20 a run), 2 conditions" in account


def test_sheet_chooses_among_a_workbooks_tables(run):
    table = pd.read_csv("study.csv")[["run", "x1", "area"]]
    with pd.ExcelWriter("book.xlsx") as book:
        table.to_excel(book, sheet_name="Pilot", index=False)
        table[:200].to_excel(book, sheet_name="Main, final", index=False)
    assert "200 rows" in run("inspect book.xlsx --sheet 'main, final'").stdout
    assert "24 runs" in run("inspect book.xlsx --sheet Pilot --conditions x1").stdout
    assert "none is called 'Pilt'" in run("inspect book.xlsx --sheet Pilt", succeeds=False).stderr


def test_evaluate_gives_what_python_gives(run):
    said = run(f"{RIDGE} --features area,solidity --level 0.8 --seed 5 --particles 10 --out out")
    assert "Device: " in said.stdout
    assert "Features: area, solidity" in said.stdout
    assert "3/3" in said.stderr
    study = jaxbass.read_study("study.csv", conditions=["feed", "x1"], features=["area", "solidity"])
    expected = jaxbass.evaluate(study, "ridge", known=["feed"], folds=3, level=0.8, seed=5, particles=10)
    pd.testing.assert_frame_equal(pd.read_csv("out/predictions.csv"), expected.predictions)
    assert f"jaxbass {RIDGE} --features" in Path("out/report.html").read_text("utf-8")


def test_an_interrupted_evaluation_keeps_the_earlier_result_and_resumes(run, monkeypatch):
    run(f"{RIDGE} --out out")
    before, calls, run_fold = files(), [], running._run_directly

    def interrupted_once(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return run_fold(*arguments)

    monkeypatch.setattr(running, "_run_directly", interrupted_once)
    run(f"{RIDGE} --seed 1 --out out", succeeds=False)
    assert before.items() < files().items()
    run(f"{RIDGE} --seed 1 --out out")
    assert len(calls) == 4
    assert files()[Path("out/predictions.csv")] != before[Path("out/predictions.csv")]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("train study.csv --conditions x11 --out m", "x11"),
        ("train absent.csv --conditions x1 --out m", "absent.csv does not exist"),
        ("train study.csv --conditions x1 --out ./study.csv", "overwrite the input"),
        ("train study.csv --conditions x1 --out .", "it is a folder"),
        ("train study.csv --conditions x1 --out study.csv/m", "is a file, not a folder"),
        ("train study.csv --conditions , --out m", "empty"),
        (f"{RIDGE} --out study.csv", "is a file, not a folder"),
        (f"{RIDGE} --out ''", "empty"),
        (f"{RIDGE} --level 95 --out out", "--level"),
        (f"{RIDGE} --level nan --out out", "level must lie"),
        (f"{RIDGE} --method rigde --out out", "Did you mean 'ridge'"),
        (f"{RIDGE} --particles few --out out", "few"),
        (f"{RIDGE} --time soon --out out", "Slurm's time"),
        ("evaluate . --conditions x1 --out out", "within the input folder"),
        ("calibrate study.csv study.csv --out out", "not a file that jaxbass saved"),
        ("calibrate posterior.jaxbass study.csv --out out", "not the emulator"),
        ("simulate --out study.xlsx", "writes CSV"),
        ("train study.csv --conditions x1 --out study.csv --overwrite", "overwrite the input"),
        (f"{RIDGE} --sbatch ntasks=2 --out out", "--ntasks cannot be set"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(run, line, words):
    Posterior("joint", pd.DataFrame(), pd.DataFrame()).save("posterior.jaxbass")
    before = files()
    message = run(line, succeeds=False).stderr
    assert message.count("Error: ") == 1
    assert words in message
    assert files() == before
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("line", "mine"),
    [
        ("simulate --out mine.csv", "mine.csv"),
        ("simulate --out study.csv", "study.csv"),
        ("train study.csv --conditions x1 --out mine.csv", "mine.csv"),
        (f"{RIDGE} --out .", "metrics.csv"),
        (f"{RIDGE} --particles 2,5 --out .", "estimates-ridge-5-particles.pdf"),
        ("demo --runs 20 --particles 5 --out .", "report.html"),
    ],
)
def test_a_users_file_stops_a_command_before_its_work_unless_it_may_overwrite(run, monkeypatch, line, mine):
    def work(*arguments, **options):
        raise jaxbass.InputError("the work began")

    for name in ["simulate"] if "simulate" in line else ["train", "evaluate"]:
        monkeypatch.setattr(jaxbass, name, work)
    with open(mine, "a") as file:
        file.write("\n")
    before = files()
    message = run(line, succeeds=False).stderr
    assert f"would replace {mine}," in message
    assert "--overwrite" in message
    assert files() == before
    assert "the work began" in run(f"{line} --overwrite", succeeds=False).stderr


def test_sbatch_options_reach_the_library_whole(run, monkeypatch):
    monkeypatch.setattr(jaxbass, "evaluate", evaluate := Mock(side_effect=jaxbass.InputError("enough")))
    run(f"{RIDGE} --sbatch exclude=n1,n2 --sbatch exclusive --out out", succeeds=False)
    options = jaxbass.Slurm.of(evaluate.call_args.kwargs["slurm"]).options
    assert (options["exclude"], options["exclusive"]) == ("n1,n2", True)


def test_simulate_replaces_its_own_file(run):
    run("simulate --runs 5 --particles 2 --out other.csv")
    run("simulate --runs 6 --particles 2 --out study.csv")
    assert len(pd.read_csv("study.csv")) == 12


@pytest.mark.parametrize("line", ["demo", "train absent --conditions a", "calibrate absent absent"])
def test_a_missing_gpu_is_found_before_anything_is_read(jaxbass_command, line):
    if jax.default_backend() != "cpu":
        pytest.skip("this machine has a GPU")
    assert "no GPU" in jaxbass_command(f"{line} --device gpu --out out", succeeds=False).stderr


def test_inspect_shows_scales_orders_images_and_weaknesses(jaxbass_command):
    rows = pd.RangeIndex(72)
    design = {
        "dose": 10.0 ** (rows // 18),
        "heat": 20 + 60 * (rows // 6 % 2),
        "grade": list("p" * 6 + "q" * 12) * 4,
    }
    pd.DataFrame({"run": rows // 6, **design, "slide": rows % 2, "area": rows**0.5}).to_csv(
        "lab.csv", index=False
    )
    command = "inspect lab.csv --conditions dose,heat,grade --features area"
    said = jaxbass_command(f"{command} --ordered grade=q:p --image slide").stdout
    for words in [
        "on a log scale",
        "ordered: q (8 runs), p",
        "Images: 24",
        "No run has heat between 20 and 80",
    ]:
        assert words in said
    assert "log scale" not in jaxbass_command(f"{command} --log none --image none").stdout
