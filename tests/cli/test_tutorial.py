import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd

import jaxbass

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"


def test_the_tutorial_runs_as_written_and_finds_what_it_says(tmp_path, jaxbass_command, monkeypatch, capfd):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for language, code in re.findall(r"```(bash|python)\n(.*?)```", TUTORIAL.read_text("utf-8"), re.DOTALL):
        if language == "python":
            exec(code, {})
        for line in code.splitlines() if language == "bash" else []:
            # Commands that use JAX run in this process, so that each program is traced only once.
            if re.match("jaxbass (?!inspect)", line):
                print(jaxbass_command(line.removeprefix("jaxbass ")).stdout)
            else:
                subprocess.run(["bash", "-ec", line], check=True)
        said = " ".join(capfd.readouterr().out.split())
        assert ("WARNING: " in said) == ("Most at fault: perimeter (" in said) == ("--out doubled" in code)

    errors = (
        pd.read_csv(tmp_path / "evaluation/metrics.csv").query("method == 'joint'").set_index("condition")
    )
    assert errors.at["x1", "rmse_over_sd"] < 0.8 < 0.9 < errors.at["x3", "rmse_over_sd"]
    truth = jaxbass.simulate(seed=1, runs=61, particles=100).iloc[-1]
    summary = pd.read_csv(tmp_path / "calibration/summary.csv", index_col="condition")
    for name in ("x1", "x2"):  # one interval may miss by chance, but not by three times the usual error
        assert abs(summary.at[name, "estimate"] - truth[name]) < 3 * errors.at[name, "rmse"]
    pd.testing.assert_frame_equal(
        summary, pd.read_csv(tmp_path / "from-python/summary.csv", index_col="condition")
    )
    assert pd.read_csv(tmp_path / "doubled/explanation.csv", index_col=0)["misfit"].idxmax() == "perimeter"
    widths = summary["upper"] - summary["lower"]
    for folder, note in {"partial": "lacks 3 features", "corrected": "It read "}.items():
        other = pd.read_csv(tmp_path / folder / "summary.csv", index_col="condition")
        assert (abs(other["estimate"] - summary["estimate"]) < 0.2 * widths).all()
        assert note in (tmp_path / folder / "report.html").read_text("utf-8")
    weights = pd.read_csv(tmp_path / "weighing/ratios.csv")["explains"]
    assert weights[int(truth["x1"] > 23) + int(truth["x1"] > 37)]
    assert not weights.all()
    assert pd.read_csv(tmp_path / "comparison/ratio.csv")["log10_ratio"].item() > 0
    share = pd.read_csv(tmp_path / "blend/share.csv").iloc[0]
    assert share["lower"] < 0.6 < share["upper"]
    assert share["blend_probability"] > 0.5
    assert "design.csv" in (tmp_path / "evaluation/report.html").read_text("utf-8")
    assert (tmp_path / "errors.pdf").exists()
