import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_a_type_checker_sees_the_public_names_and_no_others(tmp_path):
    (tmp_path / "script.py").write_text("import jaxbass\nreveal_type(jaxbass.fit)\njaxbass.fitt\n")
    # Without the libraries' types, which take most of mypy's time.
    options = ["--no-site-packages", "--follow-imports=silent", "--cache-dir", tmp_path]
    command = [sys.executable, "-m", "mypy", *options, tmp_path / "script.py"]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert "-> jaxbass.regression." in said
    assert 'Module has no attribute "fitt"' in said
    assert (ROOT / "jaxbass/py.typed").exists()
