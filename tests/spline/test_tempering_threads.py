"""Tempered chains once hung on a CPU: jaxlib's batched LAPACK waited on its own, busy thread pool."""

import re

import jax
import numpy as np
import pytest

from jaxbass import runtime
from jaxbass.spline.basis import Form
from jaxbass.spline.chain import advance
from jaxbass.spline.marginal import collapse
from jaxbass.spline.prior import make_prior
from jaxbass.spline.sampler import new_chain


@pytest.mark.parametrize("outputs", [1, 13])
def test_replicas_make_no_batched_lapack_call(outputs):
    rng = np.random.default_rng(0)
    data = collapse(rng.random((30, 2)), rng.random((30, outputs)))
    chain = new_chain(data, make_prior([0, 0], 30), runtime.key_data(0), [1, 0.8, 0.6])
    with runtime.using("cpu"):
        text = jax.jit(advance, static_argnums=0).lower(Form(), chain, np.arange(3), 2, 0).as_text()
    calls = [line for line in text.splitlines() if "@lapack_" in line]
    assert calls
    assert not any(re.search(r"tensor<\d+x\d+x\d+xf64>", call) for call in calls)
