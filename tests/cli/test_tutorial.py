import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd

import jaxbass

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"


def test_the_tutorial_runs_as_written_and_finds_what_it_says(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "XDG_CACHE_HOME": str(tmp_path / "cache")}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    shells = {"bash": ["bash", "-ec"], "python": [sys.executable, "-c"]}
    for language, code in re.findall(r"```(bash|python)\n(.*?)```", TUTORIAL.read_text("utf-8"), re.DOTALL):
        done = subprocess.run(
            [*shells[language], code], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        assert "WARNING: " not in done.stdout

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
    assert "design.csv" in (tmp_path / "evaluation/report.html").read_text("utf-8")
    assert (tmp_path / "errors.pdf").exists()
    assert any((tmp_path / "cache/jaxbass").iterdir())
