"""A fitted regression."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxbass import runtime
from jaxbass.basics.checks import check_count
from jaxbass.basics.errors import InputError
from jaxbass.basics.intervals import summarised
from jaxbass.basics.names import counted, listing
from jaxbass.basics.progress import reporting
from jaxbass.encoding import InputSpace
from jaxbass.regression import assessment, convergence, sensitivity
from jaxbass.regression.assessment import batches
from jaxbass.regression.chain_state import Sampling
from jaxbass.regression.mixture.choosing import run_further
from jaxbass.regression.mixture.ensemble import Choice, Ensemble
from jaxbass.regression.mixture.mean import mean_function
from jaxbass.regression.noise import Noise
from jaxbass.regression.observations import read_weights
from jaxbass.regression.output_map import OutputMap
from jaxbass.regression.settings import MOST_ITERATIONS
from jaxbass.spline.basis import Form
from jaxbass.spline.chain import Draws
from jaxbass.storage.records import Saveable, saved_as

MOST_LOG_LIKELIHOODS = 2**26  # draws × rows that are exported unasked: half a gigabyte


@saved_as("surface")
@dataclass(eq=False, repr=False)
class Surface(Saveable):
    """Posterior draws of a regression, chain after chain and in order within each. `jaxbass.fit` makes one.

    Wherever a method takes `draws`, that is how many to use, evenly spaced, or a list of their positions.

    >>> import jaxbass
    >>> x = np.linspace(0, 1, 30)
    >>> surface = jaxbass.fit(x, np.sin(5 * x))
    >>> surface.predict([0.1, 0.2], noise=True).shape
    (942, 2)
    """

    inputs: InputSpace
    outputs: OutputMap
    degree: int
    parts: list[Draws]  # the spline's draws; their outputs, side by side, are the latent outputs
    sampling: Sampling | None = None
    squares: bool = False  # whether the degree was inferred, so that some factors are squared
    choices: list[Choice] = field(default_factory=list)  # [latent]; if empty, the spline with normal noise

    @property
    def form(self) -> Form:
        """How the spline's terms in `parts` are evaluated.

        >>> import jaxbass
        >>> x = np.linspace(0, 1, 30)
        >>> jaxbass.fit(x, x**2, model="gp").form
        Form(degree=1, categorical=False, squares=True)
        """
        return Form(self.degree, bool(self.inputs.levels), self.squares)

    @property
    def fitted(self) -> Sampling:
        """The training data, the options and the ends of the chains.

        >>> import jaxbass
        >>> x = np.linspace(0, 1, 30)
        >>> jaxbass.fit(x, x**2, model="gp").fitted.observations.y.shape
        (30, 1)
        """
        return self._ensemble.fitted

    @property
    def term_counts(self) -> np.ndarray:
        """[draw]: the spline's number of terms, over all components, whatever its share of the draws.

        >>> import jaxbass
        >>> x = np.linspace(0, 1, 30)
        >>> jaxbass.fit(x, x**2, model="gp").term_counts.shape
        (942,)
        """
        return np.sum([part.active.sum(1) for part in self.parts], axis=0)

    @property
    def noise_sd(self) -> np.ndarray:
        """[draw] or [draw, output]: of an observation of average weight, dropped components included.

        Where the noise varies, this is its root mean square over the training rows. For Student-t noise it is
        the scale, which describes the ordinary rows.

        >>> import jaxbass
        >>> x = np.linspace(0, 1, 30)
        >>> jaxbass.fit(x, x**2, model="gp").noise_sd.shape
        (942,)
        """
        return self._shaped(Noise.of(self._ensemble, self.outputs, slice(None), True, True).sd())

    @property
    def chosen(self) -> pd.DataFrame:
        """What `fit` chose, with a row for each output or component.

        Returns:
            `bass` and `gp`, the shares of the draws from the spline and the process; `degree`, the mean
            power of the spline's factors; `noise`, "normal" or "student-t"; `dof`, its degrees of freedom;
            and `varies_with`, the inputs (or "the mean") on which the noise's variance depends.

        >>> import jaxbass
        >>> x = np.linspace(0, 1, 30)
        >>> jaxbass.fit(x, np.sin(5 * x), model="gp").chosen.loc["y", ["gp", "noise"]].tolist()
        [np.float64(1.0), 'normal']
        """
        ensemble, variables, rows = self._ensemble, [*self.inputs.names, "the mean"], []
        for i, (share, choice) in enumerate(
            zip(ensemble.from_process.mean(0), ensemble.choices, strict=True)
        ):
            terms = self.parts[i * len(self.parts) // len(ensemble.choices)].terms
            powers = self.degree * np.abs(terms.sign[(terms.sign != 0) & (terms.subset == 0)])
            dof, effects = (choice.law.dof, choice.law.effects) if choice.law else (None, [])
            noise = "student-t" if dof else "normal", dof or np.inf, [variables[e.variable] for e in effects]
            rows.append([1 - share, share, powers.mean() if len(powers) else np.nan, *noise])
        return pd.DataFrame(
            rows, self.outputs.latent_names, ["bass", "gp", "degree", "noise", "dof", "varies_with"]
        )

    @cached_property
    def diagnostics(self) -> dict[str, Any]:
        """Whether another seed would give the same answers, and how the chains mixed.

        `seed_error` is the standard error, over seeds, of the ends of the mean's 95% intervals, as a share of
        their width. `converged` is whether that is at most 1/8, with 100 draws or more. The rest are
        R-hat, ESS and acceptance rates, which docs/regression.md lists.

        >>> import jaxbass
        >>> x = np.linspace(0, 1, 30)
        >>> jaxbass.fit(x, np.sin(5 * x), model="gp").diagnostics["converged"]
        True
        """
        with runtime.using():
            return convergence.diagnose(self._ensemble, self.outputs.loadings)

    def predict(
        self,
        X: Any,
        *,
        noise: bool = False,
        seed: int = 0,
        weights: Any = None,
        dropped: bool | None = None,
        draws: Any = None,
        device: str | None = None,
    ) -> np.ndarray:
        """Draws of the mean at the points X or, with `noise`, of a new observation there.

        Args:
            X: [point, input], as for `fit`. A table is matched by column name.
            noise: add each draw's noise.
            seed: of that noise.
            weights: the new observations' precisions; by default the average in training.
            dropped: add the error of dropped components. By default it follows `noise`.
            draws: how many, or which.
            device: "cpu" or "gpu".

        Returns:
            [draw, point], or [draw, point, output].

        >>> import jaxbass
        >>> x = np.linspace(0, 1, 30)
        >>> jaxbass.fit(x, x**2, model="gp").predict([0.5, 0.9]).mean(0).round(2)
        array([0.25, 0.81])
        """
        x, chosen = self.inputs.encode(X), self._positions(draws)
        with runtime.using(device):
            added = Noise.of(
                self._ensemble, self.outputs, chosen, noise, noise if dropped is None else dropped
            )
            scales = self._scales(x, weights, noise)
            return self._shaped(added.add_to(self._means(x, chosen), *scales, _generator(seed)))

    def summary(
        self, X: Any, level: float = 0.95, *, noise: bool = False, seed: int = 0, weights: Any = None
    ) -> pd.DataFrame:
        """`predict`'s draws as estimates and intervals, in bounded memory.

        Args:
            X: [point, input].
            level: the probability of each highest-density interval.
            noise: give intervals for a new observation. `seed` and `weights` are then as for `predict`.

        Returns:
            `estimate`, `lower` and `upper`, with a row for each point, or for each point and output.

        >>> import jaxbass
        >>> x = np.linspace(0, 1, 30)
        >>> jaxbass.fit(x, x**2, model="gp").summary([0.5]).round(2).to_dict("records")
        [{'estimate': 0.25, 'lower': 0.25, 'upper': 0.25}]
        """
        x = self.inputs.encode(X)
        with runtime.using():
            found = self._in_batches(x, weights, noise, seed)
            tables = [summarised(draws, level).assign(estimate=mean.ravel()) for _, mean, draws in found]
        index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(x), name="point")
        if not self.outputs.scalar:
            index = pd.MultiIndex.from_product(
                [index.to_flat_index(), self.outputs.names], names=["point", "output"]
            )
        return pd.concat(tables).set_axis(index)

    def score(
        self, X: Any = None, y: Any = None, level: float = 0.95, *, seed: int = 0, weights: Any = None
    ) -> pd.DataFrame:
        """How well the surface predicts observations that it was not fitted to.

        CRPS = E|Y − y| − E|Y − Y'| / 2, for independent draws Y and Y' of a new observation.

        Args:
            X: [row, input] of held-out rows. Without X and y, each training row is predicted from the others,
                by an approximation that needs no refit. Of more than 4,096 rows, that many are checked.
            y: their observed outputs.
            level: the probability of each central interval.
            seed: of the noise's draws.
            weights: the held-out rows' precisions, as for `predict`.

        Returns:
            A row for each output: `rmse`, `crps`, and the `coverage` and mean `width` of the intervals.

        >>> import jaxbass
        >>> x = np.linspace(0, 1, 30)
        >>> float(jaxbass.fit(x, x**2, model="gp").score([0.3, 0.6], [0.19, 0.26]).loc["y", "rmse"].round(2))
        0.1
        """
        if (X is None) != (y is None) or (X is None and weights is not None):
            raise InputError("A score needs both X and y, or no rows at all to score the training rows.")
        with runtime.using():
            if X is None:
                errors = assessment.left_out_errors(self._ensemble, self.outputs, _generator(seed))
            else:
                x = self.inputs.encode(X)
                seen, found = self.outputs.observed(y, len(x)), self._in_batches(x, weights, True, seed)
                errors = ((mean - seen[rows], draws - seen[rows]) for rows, mean, draws in found)
            return assessment.score_table(errors, self.outputs.names, level)

    def mean_function(self) -> Callable[[Any], Any]:
        """The posterior mean as a pure JAX function, to `jit`, `vmap` and `grad`.

        Returns:
            A function of x [..., input], which is in the user's units and the order of `inputs.names`, with a
            level as its position in `inputs.levels`. It takes and returns JAX's default precision.

        >>> import jax, jaxbass
        >>> x = np.linspace(0, 1, 30)
        >>> round(float(jax.grad(jaxbass.fit(x, x**2, model="gp").mean_function())(np.array([0.4]))[0]), 2)
        0.8
        """
        with runtime.using():
            return mean_function(self._ensemble, self.inputs, self.outputs)

    def sobol(
        self, level: float = 0.95, *, draws: Any = None, each_draw: bool = False, **options: Any
    ) -> pd.DataFrame:
        """Each input's share of the variance: first = Var E[f | xᵢ] / Var f, and total, with interactions.

        Args:
            level: the probability of each highest-density interval.
            draws: how many, or which.
            each_draw: a row for each draw, in place of means and intervals.
            by_output: a row for each output and input. Otherwise the outputs' variances are added.
            groups: {name: inputs} to count as one input.
            bounds: {input: (low, high)}. By default each is uniform on its training range, or its levels.
            prior: {input: a frozen SciPy distribution, or {level: probability}}.
            relative: False gives variances, not shares.

        Returns:
            A row for each input: `first` and `total`, and the `_lower` and `_upper` ends of each.

        >>> import jaxbass
        >>> X = np.random.default_rng(0).random((60, 2))
        >>> jaxbass.fit(X, X @ [1, 2], model="gp").sobol(draws=10)["first"].round(1).to_dict()
        {'x1': 0.2, 'x2': 0.8}
        """
        with runtime.using():
            found = sensitivity.indices(self._function(draws), False, **options)
        return sensitivity.index_table(*found, level, each_draw)

    def interactions(
        self, level: float = 0.95, *, draws: Any = None, each_draw: bool = False, **options: Any
    ) -> pd.DataFrame:
        """The share of the variance that each set of inputs explains only together. Options are `sobol`'s.

        Returns:
            A row for each set, such as "x1 × x2": `share`, `share_lower` and `share_upper`.

        >>> import jaxbass
        >>> X = np.random.default_rng(0).random((60, 2))
        >>> jaxbass.fit(X, X.prod(1), model="gp").interactions(draws=10)["share"].round(1).to_dict()
        {'x1 × x2': 0.1}
        """
        with runtime.using():
            found = sensitivity.indices(self._function(draws), True, **options)
        return sensitivity.index_table(*found, level, each_draw)

    def main_effects(
        self, level: float = 0.95, *, draws: Any = None, bounds: Any = None, prior: Any = None
    ) -> pd.DataFrame:
        """E[f | xᵢ] − E[f] along each input. The arguments are as for `sobol`.

        Returns:
            The columns `input`, `value`, `output`, `estimate`, `lower` and `upper`.

        >>> import jaxbass
        >>> x = np.linspace(0, 1, 30)
        >>> jaxbass.fit(x, 2 * x, model="gp").main_effects()["estimate"].iloc[[0, -1]].round(2).tolist()
        [-1.0, 1.0]
        """
        with runtime.using():
            return sensitivity.main_effects(self._function(draws), level, bounds, prior)

    def resume(self, iterations: int, *, device: str | None = None, progress: bool = False) -> "Surface":
        """Run the spline's chains further, and weigh it against the process afresh.

        Args:
            iterations: how many more, for each chain.
            device: "cpu" or "gpu".
            progress: show a progress bar.

        Returns:
            A new surface, with the warm-up and thinning of a fit of the total length.

        >>> import jaxbass
        >>> x = np.linspace(0, 1, 30)
        >>> jaxbass.fit(x, x**2, iterations=320).resume(640).diagnostics["iterations"]
        960
        """
        iterations = check_count("iterations", iterations, 1, MOST_ITERATIONS)
        with runtime.using(device), reporting("Fitting", progress) as report:
            longer = run_further(self._ensemble, iterations, report)
        return replace(self, parts=longer.parts, sampling=longer.sampling, choices=longer.choices)

    def to_arviz(self, X: Any = None, *, log_likelihood: bool | None = None) -> Any:
        """The draws in the form that ArviZ reads.

        Args:
            X: points [point, input] at which to include the mean.
            log_likelihood: include each training row's log likelihood under each draw, which `arviz.loo`
                needs. By default it is included unless it would take over half a gigabyte. Where the
                process follows a row closely, most of its value there is integrated out.

        Returns:
            An xarray DataTree. Its `posterior` has `noise_sd`, `terms` and `mean`; its `log_likelihood` and
            `observed_data` have `y`. ArviZ before 1.0 needs it passed through `arviz.from_datatree`.

        >>> import jaxbass
        >>> x = np.linspace(0, 1, 30)
        >>> jaxbass.fit(x, x**2, model="gp").to_arviz()["log_likelihood"]["y"].shape
        (6, 157, 30)
        """
        seen, output = self.fitted.observations, [] if self.outputs.scalar else ["output"]
        posterior = {"noise_sd": (["draw", *output], self.noise_sd), "terms": (["draw"], self.term_counts)}
        if X is not None:
            posterior["mean"] = (["draw", "point", *output], self.predict(X))
        groups = {"posterior": posterior, "observed_data": {"y": (["row", *output], self._shaped(seen.y))}}
        affordable = self._ensemble.count * len(seen.y) <= MOST_LOG_LIKELIHOODS
        if affordable if log_likelihood is None else log_likelihood:
            with runtime.using():
                each = assessment.log_likelihoods(self._ensemble, self.outputs, _generator(0))
            groups["log_likelihood"] = {"y": (["draw", "row"], each)}
        return assessment.data_tree(groups, self.fitted.settings.chains, self.outputs.names)

    def __repr__(self) -> str:
        chosen = self.chosen
        models = {
            f"spline of {self.term_counts.mean():.1f} terms on average": chosen["bass"].mean(),
            "Gaussian process": chosen["gp"].mean(),
        }
        sources = " and ".join(f"{share:.0%} from a {name}" for name, share in models.items() if share)
        noise = "Student-t noise" if np.isfinite(chosen["dof"]).any() else "normal noise"
        if varying := list(dict.fromkeys(name for names in chosen["varies_with"] for name in names)):
            noise += f" that varies with {listing(varying)}"
        return (
            f"<Surface of {listing(self.outputs.names, 4)} on {listing(self.inputs.names)}: "
            f"{counted(self._ensemble.count, 'draw')}, "
            f"{sources}; {noise}>"
        )

    @cached_property
    def _ensemble(self) -> Ensemble:
        choices = self.choices or [Choice()] * len(self.outputs.loadings)
        return Ensemble(self.form, self.parts, choices, self.sampling)

    def _function(self, draws: Any) -> sensitivity.Function:
        return sensitivity.Function(self.inputs, self.outputs, self._ensemble, self._positions(draws))

    def _shaped(self, values: Any) -> Any:
        return values[..., 0] if self.outputs.scalar else values

    def _positions(self, draws: Any) -> np.ndarray:
        every = self._ensemble.count
        if np.ndim(draws) == 0:
            count = every if draws is None else min(every, check_count("draws", draws, 1))
            return np.arange(count) * every // count
        check_count("The number of draws", len(draws), 1)
        return np.array([check_count("A draw's position", draw, -every, every - 1) for draw in draws])

    def _scales(self, x: np.ndarray, weights: Any, noise: bool) -> tuple[np.ndarray, np.ndarray]:
        """The `spreads` that the weights give, and the `factors` that x gives, for `Noise.add_to`."""
        factors = self._ensemble.noise_factors(x) if noise else np.ones((len(x), 1))
        if weights is None:
            return np.ones(len(x)), factors
        if not (weights := read_weights(weights, len(x))).all():
            raise InputError("A new observation needs a weight above 0.")
        return np.sqrt(self.fitted.observations.weights.mean() / weights), factors

    def _means(self, x: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        return self._ensemble.means(x, chosen, self.outputs.centre, self.outputs.loadings)

    def _in_batches(self, x: np.ndarray, weights: Any, noise: bool, seed: int) -> Any:
        """For a few points at a time: their slice, the estimate [point, output], and all draws."""
        chosen, rng = self._positions(None), _generator(seed)
        added = Noise.of(self._ensemble, self.outputs, chosen, noise, noise)
        spreads, factors = self._scales(x, weights, noise)
        for rows in batches(len(x), len(chosen) * len(self.outputs.names)):
            means = self._means(x[rows], chosen)
            yield rows, means.mean(0), added.add_to(means, spreads[rows], factors[rows], rng)


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(runtime.key_data(check_count("seed", seed, 0)))
