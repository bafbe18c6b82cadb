"""Method "particle": a surface for each principal component, and a calibration chain for each particle."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxbass import runtime
from jaxbass.data.transforms import StandardScores, principal_axes, thinned
from jaxbass.errors import InputError
from jaxbass.inverse.particle import Chains, Plan, Tile, run_tile
from jaxbass.models.jobs import Calibration, Inference, Options, Report, Training
from jaxbass.spline.basis import Form, Terms, surface_values
from jaxbass.spline.chain import Draws
from jaxbass.spline.marginal import Data, padded
from jaxbass.spline.prior import make_prior
from jaxbass.spline.sampler import Schedule, join, new_chain, sample

COMPONENTS, ITERATIONS, SURFACE_DRAWS = 10, 10_000, 32
STEPS, FEWEST_STEPS = 2000, 40
CHAINS_A_TILE, TILES_A_GROUP = 64, 4
DRAWS_A_PARTICLE = (100, 20, 8)  # the most of these that keeps a sample's draws within MOST_DRAWS
MOST_DRAWS, MOST_POOLED = 4_000_000, 20_000
# Converged: nearly all chains have a split R-hat this low for every condition.
LARGEST_RHAT, CONVERGED_SHARE = 1.2, 0.95
LONGER = 4
KEPT_A_RUN = 256


@dataclass(eq=False)
class ParticleModel:
    scores: StandardScores
    axes: np.ndarray  # [feature, component]
    sds: np.ndarray  # [component]
    parts: list[Draws]  # a surface for each component, scaled to unit variance
    kept: list[np.ndarray]  # some particles of each run, to check a sample against

    @property
    def to_scores(self) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(len(self.axes)), (self.axes * self.sds).T

    def components(self, particles: np.ndarray) -> np.ndarray:
        return self.scores(particles) @ (self.axes / self.sds)

    def typical_scores(self, x: np.ndarray) -> np.ndarray:
        with runtime.using():
            x = jax.numpy.asarray(x)
            values = jax.vmap(lambda *draw: surface_values(*draw, x.T, Form(categorical=True)))
            means = [
                np.mean(values(part.terms, part.intercept, part.coefficients), 0)[0] for part in self.parts
            ]
            return np.transpose(means) @ self.to_scores[1]


def train(jobs: Sequence[Training], options: Options, report: Report) -> list[ParticleModel]:
    reduced = runtime.in_threads(partial(_reduce, most=options.components or COMPONENTS), jobs)
    chains, iterations = options.chains or 1, options.iterations or ITERATIONS
    starts = [
        new_chain(
            data, make_prior(job.levels, data.count.sum()), runtime.key_data(job.seed, component, chain)
        )
        for job, (_, tables) in zip(jobs, reduced, strict=True)
        for component, data in enumerate(tables)
        for chain in range(chains)
    ]
    form = Form(categorical=any(job.levels.any() for job in jobs))
    schedule = Schedule.of(iterations, -(-SURFACE_DRAWS // chains))
    runs = iter(sample(starts, form, schedule, report(len(starts) * iterations)))
    for model, tables in reduced:
        model.parts = [join([next(runs).draws for _ in range(chains)]) for _ in tables]
    return [model for model, _ in reduced]


def _reduce(job: Training, most: int) -> tuple[ParticleModel, list[Data]]:
    """Each component's collapsed data, from the runs' means and the scatter about them."""
    counts = np.array([len(run) for run in job.particles], float)
    means = np.array([run.mean(0) for run in job.particles])
    within = sum((offsets := run - mean).T @ offsets for run, mean in zip(job.particles, means, strict=True))
    centre = counts @ means / counts.sum()
    covariance = (within + (means - centre).T * counts @ (means - centre)) / counts.sum()
    scores = StandardScores.of(centre, np.sqrt(np.diag(covariance)))
    inverse_sd = scores(centre + scores.sd) / np.where(scores.sd > 0, scores.sd, 1)
    axes, variances = principal_axes(covariance * np.outer(inverse_sd, inverse_sd), most)
    if not len(variances):
        raise InputError("No feature varies in the training runs, so there is nothing to learn from.")
    model = ParticleModel(
        scores, axes, np.sqrt(variances), [], [thinned(run, KEPT_A_RUN) for run in job.particles]
    )
    projection = inverse_sd[:, None] * axes / model.sds
    scatters = np.sum(projection * (within @ projection), 0)
    return model, [
        padded(Data(job.x.T, y[None], counts, counts, np.full((1, 1), max(0, scatter))))
        for y, scatter in zip(model.components(means).T, scatters, strict=True)
    ]


def calibrate(
    jobs: Sequence[Calibration], report: Report, steps: int | None, detailed: bool
) -> list[Inference]:
    """Left to choose its own number of steps, a sample that has not converged is run again for longer."""
    if steps is not None and steps < FEWEST_STEPS:
        raise InputError(f"steps must be at least {FEWEST_STEPS}, not {steps}.")
    results = _run(jobs, report, steps or STEPS, detailed)
    if steps is None and (
        again := [i for i, each in enumerate(results) if not each.diagnostics["converged"]]
    ):
        for i, result in zip(
            again, _run([jobs[i] for i in again], report, LONGER * STEPS, detailed), strict=True
        ):
            results[i] = result
    return results


def _run(jobs: Sequence[Calibration], report: Report, steps: int, detailed: bool) -> list[Inference]:
    needed = [
        runtime.round_up(1 + sum(part.active.sum(1) for part in job.model.parts).max(), 128) for job in jobs
    ]
    widths = [max(needed)] * len(jobs) if runtime.is_wide() else needed
    groups = runtime.in_threads(lambda i: _tiles(jobs[i], widths[i]), range(len(jobs)))
    advance = report(sum(map(len, groups)))
    plans = [_plan(job, steps, detailed) for job in jobs]
    results: dict[int, Inference] = {}
    for plan in dict.fromkeys(plans):
        thin = steps * 3 // 4 // plan.draws

        def run(stack: Tile, plan: Plan = plan, thin: int = thin) -> Chains:
            with jax.enable_x64(False):
                compiled = runtime.stacked(_run_group, plan)
                chains = jax.device_get(compiled(stack, np.int32(steps - thin * plan.draws), np.int32(thin)))
            advance(len(stack.key))
            return chains

        members = [i for i, each in enumerate(plans) if each == plan]
        working_bytes = (
            CHAINS_A_TILE * TILES_A_GROUP * (20 * max(widths) + 60 * plan.draws * len(jobs[0].space.known))
        )
        done = iter(runtime.in_batches(run, [group for i in members for group in groups[i]], working_bytes))
        for i in members:
            results[i] = _inference([next(done) for _ in groups[i]], len(jobs[i].sample), steps)
    return [results[i] for i in range(len(jobs))]


def _plan(job: Calibration, steps: int, detailed: bool) -> Plan:
    most = min(steps * 3 // 4, MOST_DRAWS // len(job.sample))
    draws = next((count for count in DRAWS_A_PARTICLE if count <= most), DRAWS_A_PARTICLE[-1])
    return Plan(Form(categorical=any(part.terms.subset.any() for part in job.model.parts)), draws, detailed)


def _run_group(plan: Plan, tiles: Tile, warmup: Any, thin: Any) -> Chains:
    return jax.vmap(lambda tile: run_tile(plan, tile, warmup, thin))(tiles)


def _tiles(job: Calibration, width: int) -> list[Tile]:
    """Groups of tiles. Particles are dealt to the tiles in turn, so that even a few meet several draws."""
    model, parts = job.model, job.model.parts
    count = runtime.round_up(-(-len(job.sample) // CHAINS_A_TILE), TILES_A_GROUP)
    draw = np.resize(
        np.random.default_rng(runtime.key_data(job.seed)).permutation(len(parts[0].active)), count
    )

    active = np.concatenate([part.active for part in parts], 1)
    slots = np.arange(len(active))[:, None], np.argsort(~active, axis=1, kind="stable")[:, :width]
    terms = jax.tree.map(
        lambda *fields: runtime.pad(np.concatenate(fields, 1)[slots], width, 1), *(p.terms for p in parts)
    )
    unit = np.eye(len(parts))
    coefficients = np.concatenate([part.coefficients * row for part, row in zip(parts, unit, strict=True)], 1)
    noise = np.concatenate([part.noise[:, 0] for part in parts], 1)[:, None] * unit
    for up, down in job.shifted:
        shift = (model.components(up) - model.components(down)).mean(0) / 2
        noise = noise + np.outer(shift, shift)
    whitener = np.linalg.inv(np.linalg.cholesky(noise))
    coefficients = runtime.pad(whitener @ coefficients[slots].mT, width, 2)

    components = model.components(job.sample)
    dealt = components[np.arange(count * CHAINS_A_TILE).reshape(-1, count).T % len(components)]
    intercepts = np.concatenate([part.intercept for part in parts], 1)
    observed = whitener[draw] @ (dealt - intercepts[draw, None]).mT
    keys = np.random.default_rng(runtime.key_data(job.seed, 1)).integers(
        2**32, size=(count, 2), dtype=np.uint32
    )
    terms, coefficients, observed = runtime.single_precision((terms, coefficients, observed))
    space = jax.tree.map(lambda leaf: np.stack([leaf] * TILES_A_GROUP), job.space)
    return [
        Tile(
            Terms(*(field[draw[rows]] for field in terms)),
            coefficients[draw[rows]],
            observed[rows],
            space,
            keys[rows],
        )
        for rows in np.arange(count).reshape(-1, TILES_A_GROUP)
    ]


def _inference(groups: list[Chains], particles: int, steps: int) -> Inference:
    def undeal(*parts: np.ndarray) -> np.ndarray:
        return np.concatenate(parts).swapaxes(0, 1).reshape(-1, *parts[0].shape[2:])[:particles]

    chains = jax.tree.map(undeal, *groups)
    # A chain that never moved has no finite R-hat or ESS.
    chains = chains._replace(
        rhat=np.nan_to_num(chains.rhat, nan=np.inf).max(1), ess=np.nan_to_num(chains.ess).min(1)
    )
    rhat = float(np.quantile(chains.rhat, CONVERGED_SHARE, method="lower"))
    diagnostics = {
        "converged": rhat <= LARGEST_RHAT,
        "rhat": rhat,
        "ess": float(np.median(chains.ess)),
        "steps": steps,
    }
    pooled = thinned(chains.draws.swapaxes(0, 1), max(1, MOST_POOLED // particles))
    return Inference(pooled.reshape(-1, pooled.shape[-1]), diagnostics, [], chains)
