import jax
import pytest


@pytest.fixture(autouse=True, scope="module")
def _full_precision():
    """These tests call array code without `runtime.using`, which is what pins the precision on a GPU."""
    with jax.default_matmul_precision("highest"):
        yield
