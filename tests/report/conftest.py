"""Made-up results whose right description is known."""

import numpy as np
import pandas as pd
import pytest

from jaxbass import Evaluation, Posterior
from jaxbass.calibration.scores import score_categorical, score_numeric


def make_posterior(told=("x1",), untold=("x2",), levels=("solid", "solution"), **diagnostics):
    """Told conditions are near 30 with SD 2; the prior is uniform on 0 to 100; the first level has 90%."""
    rng, count = np.random.default_rng(0), 4000
    prior = pd.DataFrame({name: rng.uniform(0, 100, count) for name in (*told, *untold)})
    draws = prior.assign(**{name: rng.normal(30, 2, count) for name in told})
    if levels:
        prior["feed"] = pd.Categorical.from_codes(np.arange(count) % len(levels), levels)
        draws["feed"] = pd.Categorical.from_codes((np.arange(count) % 10 == 0).astype(int), levels)
    passed = {"converged": True, "rhat": 1.002, "ess": 2100.0, "resembles_study": True, "particles": 50}
    return Posterior("joint", draws, prior, diagnostics=passed | diagnostics)


def make_evaluation(errors=None, methods=("joint",), runs=40, claimed=1.0, feed=False, **checks):
    """`errors` is each condition's in SDs; intervals assume `claimed` times that. `checks` list failures."""
    rng, details, probabilities = np.random.default_rng(0), [], []
    names = [f"R{run}" for run in range(runs)]
    ends = np.array([-1.96, 1.96])
    for condition, error in (errors or {"x1": 0.3, "x2": 1.0}).items():
        for run, truth in zip(names, rng.normal(size=runs), strict=True):
            guess = score_numeric(np.zeros(2), [0, *ends], truth, 0.95)
            for method in methods:
                estimate = truth + error * rng.normal() if error < 1 else 0.0
                interval = estimate + claimed * error * ends
                own = score_numeric(interval, [estimate, *interval], truth, 0.95)
                details.append(_row(run, method, condition, own, guess, truth=truth, learned=error < 1))
    for run in names if feed else []:
        for method in methods:
            right = rng.uniform(0.6, 1)
            shares = {"solid": right, "solution": 1 - right}
            own, guess = (score_categorical(p, "solid") for p in (shares, dict.fromkeys(shares, 0.5)))
            details.append(_row(run, method, "feed", own, guess, learned=True))
            probabilities += [(run, method, "feed", level, share, "solid") for level, share in shares.items()]
    diagnostics = [
        {"run": run, "method": method, "fold": fold, "particles": 50}
        | {check: run not in checks.get(check, ()) for check in ("converged", "resembles_study")}
        for method in methods
        for fold, run in enumerate(names)
    ]
    columns = ["run", "method", "condition", "level", "probability", "truth"]
    tables = pd.DataFrame(details), pd.DataFrame(probabilities, columns=columns), pd.DataFrame(diagnostics)
    return Evaluation.of(*tables, {"level": 0.95, "seed": 7}, [])


def _row(run, method, condition, own, guess, **more):
    blank = {"correct": np.nan, "log_loss": np.nan}
    baseline = {f"baseline_{name}": score for name, score in (blank | guess).items()}
    return (
        {"run": run, "group": run, "method": method, "condition": condition} | blank | own | baseline | more
    )


@pytest.fixture(scope="session")
def posterior_of():
    return make_posterior


@pytest.fixture(scope="session")
def evaluation_of():
    return make_evaluation
