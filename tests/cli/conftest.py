import pytest
from click.testing import CliRunner

from jaxbass.cli import main


@pytest.fixture
def jaxbass_command(tmp_path, monkeypatch):
    """Run a command in this process, in an empty folder. A traceback fails the test."""
    monkeypatch.chdir(tmp_path)

    def run(line, succeeds=True):
        result = CliRunner().invoke(main, line, catch_exceptions=False)
        assert (result.exit_code == 0) == succeeds, result.output
        return result

    return run
