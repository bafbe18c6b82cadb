"""The kernel of highest posterior density for one output.

The search takes damped Newton steps on the average information matrix (Gilmour, Thompson and Cullis 1995),
which costs little more than the gradient. The evidence is that of `exact.log_evidence`, written out with its
derivatives because automatic differentiation gives no such matrix.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxbass import runtime
from jaxbass.gp.kernel import Kernel, covariance, distance, variogram
from jaxbass.runtime import pad, round_up

LEVEL = 1e6  # the constant's variance, beyond the curved part's: nearly flat
# The most for curved × rows. That is the largest condition number, and float64 cannot factorise a worse one.
MOST_CONDITION = 1e15
LEAST_NOISE = 1e-14  # of the output's variance: keeps the evidence finite where a fit is exact
FEW_ROWS, ROWS_STEP = 64, 256  # rows are padded to these, so that problems share compilations
LONGEST_STEP, MOST_STEPS = 2.5, 40  # a step's length is in any one logarithm

# Each logarithm is normal: its mean, its own SD, and the SD of a shift that all inputs share. These were
# chosen on 36 functions drawn at random. The roughness is then divided by the number of inputs.
PRIOR = {"curved": (5, 6, 0), "jaggedness": (-7, 5, 0), "roughness": (-1, 3.5, 2), "saturation": (-3, 1.7, 2)}
# The search starts where every input has a visible effect, since one that is switched off has no gradient.
# It starts twice: from a low saturation, a quick effect of one input is easily taken for jaggedness.
STARTS = ((3, -7, 2, -3), (3, -10, 2, 2.5))


class Rows(NamedTuple):
    """Training rows of one output of unit variance. A weight of 0 is padding."""

    x: Any  # [row, input]
    y: Any  # [row]
    weights: Any  # [row]: precisions that average 1

    def take(self, rows: Any, size: int | None = None) -> "Rows":
        """Some of the rows, padded to `size` or by default to `padded_size`."""
        return Rows(*(pad(part[rows], size or padded_size(len(self.y[rows]))) for part in self))


class Tuned(NamedTuple):
    kernel: Kernel
    freedom: float  # the fitted function's effective number of parameters
    optimism: (
        np.ndarray
    )  # [row]: the share by which tuning on a row shrank its squared leave-one-out residual


class Local(NamedTuple):
    """The negative log evidence, up to a constant, and its shape around one kernel.

    Its parameters are the logarithms of curved, jaggedness, each roughness and each saturation.
    """

    loss: Any
    gradient: Any  # [parameter]
    information: Any  # [parameter, parameter]
    freedom: Any
    pulls: Any  # [row, parameter]: the slope of each row's leave-one-out prediction, in its SDs


def padded_size(rows: int) -> int:
    return FEW_ROWS if rows <= FEW_ROWS else round_up(rows, ROWS_STEP)


def tune(rows: Rows, categorical: np.ndarray, varies: np.ndarray, start: Kernel | None = None) -> Tuned:
    """The best kernel for these rows. Inputs that `varies` does not mark get no roughness."""
    starts, centre, precision = _prior(varies)
    highest = MOST_CONDITION / len(rows.y)
    if start is not None:
        roughness = np.where(varies, start.roughness, np.exp(centre[2 : 2 + len(varies)]))
        starts = [
            np.log([min(start.curved, highest), start.jaggedness, *roughness, *start.saturation]),
            *starts,
        ]

    def at(logs: np.ndarray) -> Local:
        kernel = kernel_of(logs, categorical, varies)
        (found,) = runtime.in_batches(runtime.compiled(local), [(kernel, rows)], 64 * len(rows.y) ** 2)
        pull = precision @ (logs - centre)
        return found._replace(
            loss=found.loss + pull @ (logs - centre) / 2,
            gradient=found.gradient + pull,
            information=found.information + precision,
        )

    ends = [_descend(at, starts[0], highest)]
    # A given start is enough, unless these rows cannot be factorised with it.
    if start is None or not np.isfinite(ends[0][1].loss):
        ends += [_descend(at, logs, highest) for logs in starts[1:]]
    logs, here = min(ends, key=lambda end: np.nan_to_num(end[1].loss, nan=np.inf))
    optimism = np.sum(here.pulls * np.linalg.solve(here.information, here.pulls.T).T, axis=1)
    optimism = np.minimum(optimism[rows.weights > 0], 1)  # it is a first-order estimate
    return Tuned(kernel_of(logs, categorical, varies), float(here.freedom), optimism)


def _descend(at: Callable[[np.ndarray], Local], logs: np.ndarray, highest: float) -> tuple[np.ndarray, Local]:
    """Levenberg–Marquardt from `logs`, with the curved part's variance kept below `highest`."""
    here, damping = at(logs), 0.3
    for _ in range(MOST_STEPS if np.isfinite(here.loss) else 0):
        step, hoped = _step(here, damping, np.log(highest) - logs[0])
        # A gain of one nat lowers the squared error by about 2 / freedom of itself: stop below 1% of that.
        if hoped < 0.1 + 0.004 * here.freedom:
            break
        there = at(logs + step)
        gain = here.loss - there.loss
        damping = damping / 3 if gain > 0.6 * hoped else damping if gain > 0.2 * hoped else 4 * damping + 0.2
        if gain > 0:
            logs, here = logs + step, there
    return logs, here


def kernel_of(logs: np.ndarray, categorical: np.ndarray, varies: np.ndarray) -> Kernel:
    curved, jaggedness = np.exp(logs[:2]).tolist()
    roughness, saturation = np.exp(logs[2:]).reshape(2, -1)
    return Kernel(categorical, LEVEL + curved, None, curved, roughness * varies, saturation, jaggedness)


def _prior(varies: np.ndarray) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """The logarithms to start from, and their prior's mean and precision."""
    group = np.repeat(range(4), [1, 1, len(varies), len(varies)])
    mean, own, shared = np.array(list(PRIOR.values()))[group].T
    used = np.concatenate([[1, 1], varies, varies])
    shared = shared * used
    spread = np.diag(own**2) + np.outer(shared, shared) * (group == group[:, None])
    offset = (group == 2) * np.log(max(1, varies.sum()))
    starts = np.where(used, np.array(STARTS)[:, group], mean)
    return list(starts - offset), mean - offset, np.linalg.inv(spread)


def _step(here: Local, damping: float, room: float) -> tuple[np.ndarray, float]:
    """The step that minimises the damped quadratic within its bounds, and the gain that it promises."""
    from scipy.optimize import lsq_linear  # slow to import, and only this needs it

    root = np.linalg.cholesky(here.information + damping * np.eye(len(here.gradient)))
    upper = np.full(len(root), LONGEST_STEP)
    upper[0] = min(LONGEST_STEP, room)  # of the curved part's variance
    step = lsq_linear(root.T, -np.linalg.solve(root, here.gradient), (-LONGEST_STEP, upper), "bvls").x
    return step, -step @ (here.gradient + here.information @ step / 2)


def local(problem: tuple[Kernel, Rows]) -> Local:
    """With A = I + W^½ K W^½ and α = A⁻¹ W^½ y, the loss is ½ log |A| + n/2 · log(yᵀ W^½ α)."""
    kernel, (x, y, weights) = problem
    roots, count, identity = jnp.sqrt(weights), jnp.sum(weights > 0), jnp.eye(len(x))
    constant = jnp.outer(roots, roots)
    curved = constant * covariance(kernel._replace(level=0), x, x)
    root = jax.lax.linalg.cholesky(identity + curved + kernel.level * constant, symmetrize_input=False)
    whitener = solve_triangular(root, identity, lower=True)
    inverse, whitened = whitener.T @ whitener, whitener @ (roots * y)
    alpha, scatter = whitened @ whitener, whitened @ whitened + LEAST_NOISE * count

    def of_input(one: tuple[Array, ...]) -> tuple[Array, ...]:
        """Rows' sums of ∂A ⊙ A⁻¹, then ∂A α, for an input's roughness, saturation and jaggedness."""
        values, categorical, roughness, saturation = one
        r = distance(categorical, values[:, None], values)
        smooth, jagged = variogram(r, saturation, None), kernel.jaggedness * r
        slopes = smooth + jagged, -2 * saturation * smooth**2, jagged
        products = tuple(-roughness * curved * slope * by for by in (inverse, alpha) for slope in slopes)
        # One reduction of all six: XLA would otherwise pass over the matrices once for each.
        return jax.lax.reduce(products, (0.0,) * 6, lambda a, b: tuple(map(jnp.add, a, b)), (1,))

    sums = jax.lax.map(of_input, (x.T, kernel.categorical, kernel.roughness, kernel.saturation))
    scaled = curved + kernel.curved * constant  # the level grows with the curved part's variance
    traces = jnp.vstack([jnp.sum(scaled * inverse, 1), sums[2].sum(0), *sums[:2]]).sum(1)
    moves = jnp.vstack([scaled @ alpha, sums[5].sum(0), *sums[3:5]]).T
    along, noise = alpha @ moves, scatter / count
    # A change that only rescales A is taken up by the noise variance, so that direction is projected out.
    whitened_moves = whitener @ moves - jnp.outer(whitened, along / scatter)
    return Local(
        loss=jnp.log(jnp.diag(root)).sum() + count / 2 * jnp.log(scatter),
        gradient=(traces - along / noise) / 2,
        information=whitened_moves.T @ whitened_moves / (2 * noise),
        freedom=len(x) - jnp.trace(inverse),
        pulls=whitener.T @ whitened_moves / jnp.sqrt(noise * jnp.diag(inverse))[:, None],
    )
