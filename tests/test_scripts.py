import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
# Stands in for the environment's Python: it notes what pip was asked to install, and fails on request.
FAKE_PYTHON = """#!/bin/sh
case "$*" in *install*) test ! -e offline && echo "$*" >>installs ;; esac
"""


def test_every_dependency_is_pinned_to_a_version_that_it_allows():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"].values()
    pins = re.findall(r"^([\w.-]+)==(\S+)", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    for needed in map(Requirement, [*project["dependencies"], *(text for extra in extras for text in extra)]):
        versions = [version for name, version in pins if name == canonicalize_name(needed.name)]
        assert versions or needed.name == "jaxbass", f"{needed} is not pinned: run scripts/lock"
        assert all(version in needed.specifier for version in versions), f"{needed}: run scripts/lock"


def test_floors_installs_the_lowest_versions_once_and_passes_options_to_pytest(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    (tmp_path / ".venv-floors/bin").mkdir(parents=True)
    (tmp_path / "pyproject.toml").touch()
    for name in ("uv", ".venv-floors/bin/python"):
        (tmp_path / name).write_text('#!/bin/sh\necho "$*" >>calls\n')
        (tmp_path / name).chmod(0o755)
    for _ in range(2):
        subprocess.run([tmp_path / "scripts/floors", "-k", "io"], env=os.environ | {"UV": "./uv"}, check=True)
    calls = (tmp_path / "calls").read_text()
    assert (calls.count("--resolution lowest-direct"), calls.count("-m pytest -k io")) == (1, 2)


@pytest.fixture
def setup(tmp_path):
    """Run scripts/setup in a copy of the project, and return the extras of each install so far."""
    root = tmp_path / "a checkout"
    shutil.copytree(ROOT / "scripts", root / "scripts")
    (root / ".venv/bin").mkdir(parents=True)
    for name, text in {".venv/bin/python": FAKE_PYTHON, "pyproject.toml": "", "constraints.txt": ""}.items():
        (root / name).write_text(text)
    (root / ".venv/bin/python").chmod(0o755)

    def run(*options):
        subprocess.run([root / "scripts/setup", *options], cwd=tmp_path, check=True, capture_output=True)
        return re.findall(r"\[(.*)\]", (root / "installs").read_text())

    return root, run


def test_setup_installs_once_and_keeps_what_was_added(setup):
    root, run = setup
    assert run("--cuda") == run() == run("--cuda") == ["cuda12,dev"]
    assert run("--benchmark")[1:] == ["benchmark,cuda12,dev"]
    (root / "constraints.txt").write_text("newer==2")
    assert run()[2:] == ["benchmark,cuda12,dev"]


def test_a_failed_setup_is_tried_again(setup):
    root, run = setup
    (root / "offline").touch()
    with pytest.raises(subprocess.CalledProcessError):
        run()
    (root / "offline").unlink()
    assert run() == ["dev"]
