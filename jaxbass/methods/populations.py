"""Running independent populations of the whole-sample sampler until they agree."""

from collections.abc import Sequence

import jax
import numpy as np
from scipy.special import logsumexp

from jaxbass import runtime
from jaxbass.basics import mixing
from jaxbass.basics.progress import Report
from jaxbass.inverse.evidence import Explored
from jaxbass.inverse.smc import POPULATIONS, Likelihood, Populations, Target, run_smc
from jaxbass.inverse.space import with_known
from jaxbass.methods.protocol import Inference, Query

# Walkers in each population, the most moves in a stage, and the correlation that ends a stage sooner.
# A sample goes on to the next effort until it converges.
EFFORTS = ((128, 6, 0.15), (128, 20, 0), (512, 30, 0), (2048, 40, 0))
LARGEST_RHAT = 1.02


def sample_until_converged(
    likelihoods: Sequence[Likelihood], queries: Sequence[Query], report: Report, tries: int | None = None
) -> list[tuple[Inference, float]]:
    """Each query's draws, with the misfit that they leave."""
    results: dict[int, tuple[Inference, float]] = {}
    waiting = list(range(len(queries)))
    for effort in range(len(EFFORTS[:tries])):
        found = _sample([(likelihoods[i], queries[i]) for i in waiting], effort, report)
        for i, populations in zip(waiting, found, strict=True):
            results[i] = _inference(populations), float(populations.misfit)
        waiting = [i for i in waiting if not results[i][0].diagnostics["converged"]]
        if not waiting:
            break
    return [results[i] for i in range(len(queries))]


def as_explored(likelihood: Likelihood, query: Query, found: Inference) -> Explored:
    """What sampling a likelihood found, in the form that likelihood ratios take."""
    points, checks = with_known(query.space, found.draws.T, np), found.diagnostics
    return Explored(likelihood, points, checks["log_evidence"], checks["converged"])


def _sample(cases: Sequence[tuple[Likelihood, Query]], effort: int, report: Report) -> list[Populations]:
    size, *moves = EFFORTS[effort]
    targets = [Target(each, query.space, runtime.key_data(query.seed, effort)) for each, query in cases]
    advance = report(len(targets))

    def run(stack: Target) -> Populations:
        with jax.enable_x64(False):
            populations = runtime.to_host(runtime.compiled(run_smc, size)(stack, *map(np.float32, moves)))
        advance(len(stack.key))
        return populations

    leaves = jax.tree.leaves(targets[0].likelihood)
    width = max(max(leaf.shape[1:]) for leaf in leaves if leaf.ndim > 1)
    return runtime.in_batches(run, targets, 40 * POPULATIONS * size * width * len(leaves[0]))


def _inference(populations: Populations) -> Inference:
    """Converged where independent populations agree, in centre and in spread."""
    scores = populations.scores.astype(float)
    both = np.concatenate([scores, np.abs(scores - scores.mean((0, 1)))], axis=-1)
    size = scores.shape[1]
    # The variance between the populations' means over that within them; 0 for a score that never varies.
    ratio = np.fmax(np.asarray(mixing.rhat(both), float) ** 2 * size / (size - 1) - 1, 0)
    rhat = float(np.sqrt(1 + ratio.max()))
    ess = float(POPULATIONS / max(ratio[: scores.shape[-1]].mean(), 1 / size))
    converged = bool(populations.finished and rhat <= LARGEST_RHAT)
    draws = populations.draws.reshape(-1, scores.shape[-1])
    log_evidence = float(logsumexp(populations.log_evidence.astype(float), b=1 / POPULATIONS))
    return Inference(
        draws, {"converged": converged, "rhat": rhat, "ess": ess, "log_evidence": log_evidence}, []
    )
