"""Lets every process of a test run share its compiled programs, since compiling is most of the tests' cost.

The cache is a temporary folder for this run. To keep it between runs, name a folder in JAXBASS_TEST_CACHE.
"""

import os
import tempfile

import pytest


def pytest_configure(config: pytest.Config) -> None:
    # JAX reads these variables on import. Workers and subprocesses inherit them, and so share the folder.
    if not hasattr(config, "workerinput"):
        temporary = tempfile.TemporaryDirectory(prefix="jaxbass-test-cache-")
        config.add_cleanup(temporary.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = os.environ.get("JAXBASS_TEST_CACHE") or temporary.name
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
        # Level 1 compiles about a sixth faster than the default, and its programs run as fast. At level 0
        # they run six times slower.
        os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")
    # A process can meet an entry that another is still writing. JAX then compiles the program itself.
    config.addinivalue_line("filterwarnings", "ignore:Error reading persistent compilation cache entry")
