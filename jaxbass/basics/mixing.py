"""Whether Markov chains agree, by blackjax's R-hat and effective sample size.

Draws are [chain, draw, ...], as NumPy or JAX arrays, inside or outside `jit`. blackjax is imported on first
use, because it is slow to import and a fit does not need it.
"""

from functools import partial
from typing import Any

import jax
from jax import Array


@partial(jax.jit, static_argnames="ranked")
def rhat(draws: Any, ranked: bool = False) -> Array:
    """√(B/W + (n − 1)/n) for each quantity, which is NaN for one that never varies.

    B is the variance of the chains' means, W the mean of their variances, and n their length. `ranked` first
    splits each chain in two and replaces draws by the normal scores of their ranks (Vehtari et al. 2021).
    """
    from blackjax import diagnostics

    measure = diagnostics.rhat if ranked else diagnostics.potential_scale_reduction
    return measure(draws).reshape(draws.shape[2:])


@partial(jax.jit, static_argnames="ranked")
def ess(draws: Any, ranked: bool = False) -> Array:
    """The number of independent draws that would give as precise a mean. `ranked` is as for `rhat`."""
    from blackjax import diagnostics

    measure = diagnostics.ess_bulk if ranked else diagnostics.effective_sample_size
    return measure(draws).reshape(draws.shape[2:])
