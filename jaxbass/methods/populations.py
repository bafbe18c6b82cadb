"""Running independent populations of the whole-sample sampler until they agree."""

from collections.abc import Sequence

import jax
import numpy as np
from scipy.special import logsumexp

from jaxbass import runtime
from jaxbass.basics import mixing
from jaxbass.basics.progress import Report
from jaxbass.inverse.smc import Likelihood, Population, Target, run_smc
from jaxbass.methods.protocol import Inference, Query

POPULATIONS = 4
# Draws in each population and moves at each temperature. A sample goes on to the next until it converges.
EFFORTS = ((512, 7), (512, 30), (4096, 40))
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
            results[i] = _inference(populations), float(populations.misfit.mean())
        waiting = [i for i in waiting if not results[i][0].diagnostics["converged"]]
        if not waiting:
            break
    return [results[i] for i in range(len(queries))]


def sample_once(
    likelihoods: Sequence[Likelihood], queries: Sequence[Query], report: Report
) -> list[tuple[Inference, float]]:
    """The same from one population, unchecked: a quarter of the work, and enough to score an emulator by."""
    found = _sample(list(zip(likelihoods, queries, strict=True)), 0, report, count=1)
    return [(Inference(each.draws[0], {}, []), float(each.misfit[0])) for each in found]


def _sample(
    cases: Sequence[tuple[Likelihood, Query]], effort: int, report: Report, count: int = POPULATIONS
) -> list[Population]:
    """Independent populations for each case, as [population, ...]."""
    size, moves = EFFORTS[effort]
    targets = [
        Target(likelihood, query.space, runtime.key_data(query.seed, effort, population))
        for likelihood, query in cases
        for population in range(count)
    ]
    advance = report(len(targets))

    def run(stack: Target) -> Population:
        with jax.enable_x64(False):
            populations = jax.device_get(runtime.compiled(run_smc, size)(stack, np.int32(moves)))
        advance(len(stack.key))
        return populations

    width = max(max(leaf.shape[1:]) for leaf in jax.tree.leaves(targets[0].likelihood) if leaf.ndim > 1)
    done = runtime.in_batches(
        run, targets, 40 * size * width * len(jax.tree.leaves(targets[0].likelihood)[0])
    )
    groups = (done[i : i + count] for i in range(0, len(done), count))
    return [runtime.stack(group) for group in groups]


def _inference(populations: Population) -> Inference:
    """Converged where independent populations agree, in centre and in spread."""
    scores = populations.scores.astype(float)
    both = np.concatenate([scores, np.abs(scores - scores.mean((0, 1)))], axis=-1)
    size = scores.shape[1]
    # The variance between the populations' means over that within them; 0 for a score that never varies.
    ratio = np.fmax(np.asarray(mixing.rhat(both), float) ** 2 * size / (size - 1) - 1, 0)
    rhat = float(np.sqrt(1 + ratio.max()))
    ess = float(POPULATIONS / max(ratio[: scores.shape[-1]].mean(), 1 / size))
    converged = bool(populations.finished.all() and rhat <= LARGEST_RHAT)
    draws = populations.draws.reshape(-1, scores.shape[-1])
    log_evidence = float(logsumexp(populations.log_evidence.astype(float), b=1 / POPULATIONS))
    return Inference(
        draws, {"converged": converged, "rhat": rhat, "ess": ess, "log_evidence": log_evidence}, []
    )
