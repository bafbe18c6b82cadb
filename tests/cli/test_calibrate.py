from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxbass
from jaxbass import Posterior

CONDITIONS = ["a/b", "=1+1", "<b>x</b>, $x_1$"]
FEATURES = ["area", "solidity", "contrast", "entropy"]


@pytest.fixture
def run(jaxbass_command):
    """A folder with a trained model whose names are awkward, and a sample in two files."""
    table = jaxbass.simulate(runs=25, particles=30).rename(
        columns=dict(zip(["feed", "x1", "x2"], CONDITIONS, strict=True))
    )
    table[:-30].to_csv("study.csv", index=False)
    table[-30:-10].to_csv("part1.csv", index=False)
    table[-10:].to_csv("part2.csv", index=False, sep=";", decimal=",")
    names = """--conditions 'a/b,=1+1,"<b>x</b>, $x_1$"' --features """ + ",".join(FEATURES)
    Posterior("joint", pd.DataFrame(), pd.DataFrame()).save("model")  # train replaces what jaxbass saved
    said = jaxbass_command(f"train study.csv {names} --forward linear --components 3 --seed 3 --out model")
    assert "Track record on held-out runs" in said.stdout
    return jaxbass_command


def test_train_and_calibrate_give_what_python_gives(run):
    knowledge = (
        "--known A/B=Solid --prior =1+1=normal:30:5 --bounds '\"<b>x</b>, $x_1$=1:2\"' --error area=0.1"
    )
    said = run(f"calibrate model part1.csv part2.csv {knowledge} --level 0.8 --seed 4 --out out").stdout
    study = jaxbass.read_study("study.csv", conditions=CONDITIONS, features=FEATURES)
    expected = jaxbass.train(study, forward="linear", components=3, seed=3).calibrate(
        ["part1.csv", "part2.csv"],
        known={"a/b": "solid"},
        prior={"=1+1": stats.norm(30, 5)},
        bounds={CONDITIONS[2]: (1, 2)},
        error={"area": 0.1},
        seed=4,
    )
    summary = jaxbass.read_table("out/summary.csv").set_index("condition")
    assert list(summary.index) == CONDITIONS[1:]
    np.testing.assert_allclose(summary, expected.summary(0.8))
    assert pd.read_csv("out/diagnostics.csv")["particles"].item() == 30
    assert not Path("out/probabilities.csv").exists()
    assert all(words in said for words in ["Device: ", "Features: area, solidity", "80% interval"])


def test_a_sample_unlike_the_study_is_the_last_word(run):
    table = pd.read_csv("study.csv")
    shifted = {name: table[name].quantile(0.97 if odd % 2 else 0.03) for odd, name in enumerate(FEATURES)}
    noise = 1 + 1e-3 * np.random.default_rng(0).normal(size=(30, 4))
    with pd.ExcelWriter("book.xlsx") as book:
        table[:30].to_excel(book, sheet_name="usual", index=False)
        odd = pd.DataFrame(noise * list(shifted.values()), columns=FEATURES)
        odd.to_excel(book, sheet_name="odd", index=False)
    Path("summary.csv").write_text("mine")
    refused = run("calibrate model book.xlsx --sheet odd --out .", succeeds=False)
    assert "would replace summary.csv" in refused.stderr
    assert "Emulator: " not in refused.stdout
    said = run("calibrate model book.xlsx --sheet odd --out . --overwrite")
    assert "WARNING: This sample does not resemble" in said.output.rpartition("Report: ")[2]
    assert pd.read_csv("probabilities.csv")["probability"].sum() == pytest.approx(1)


def test_the_demo_shows_both_methods_marked_as_simulated(jaxbass_command):
    said = jaxbass_command(
        "demo --runs 20 --particles 20 --folds 2 --components 2 --iterations 200 --steps 100 --forward linear"
    )
    assert "Results on the simulated study" in said.stdout
    assert "Report: jaxbass-demo/report.html" in said.stdout
    assert pd.read_csv("jaxbass-demo/predictions.csv")["method"].value_counts().to_dict() == {
        "joint": 180,
        "particle": 180,
    }
    assert "simulated study" in Path("jaxbass-demo/report.html").read_text("utf-8")
    assert jaxbass.load("jaxbass-demo/evaluation.jaxbass").options["iterations"] == 200
