"""A fitted BASS regression."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from jaxbass import runtime
from jaxbass.basics.checks import check_count
from jaxbass.basics.errors import InputError
from jaxbass.basics.intervals import summarised
from jaxbass.basics.names import counted, listing
from jaxbass.encoding import InputSpace
from jaxbass.regression import convergence, sensitivity
from jaxbass.regression.chain_state import Sampling, run
from jaxbass.regression.noise import Noise
from jaxbass.regression.observations import read_weights
from jaxbass.regression.output_map import OutputMap
from jaxbass.regression.settings import MOST_ITERATIONS
from jaxbass.spline.basis import Form
from jaxbass.spline.chain import Draws
from jaxbass.spline.kernel import BLOCK
from jaxbass.spline.predict import Average, Splines, predict
from jaxbass.storage.records import Saveable, saved_as

VALUES_AT_ONCE = 2**23


@saved_as("surface")
@dataclass(eq=False, repr=False)
class Surface(Saveable):
    """Posterior draws of a regression, chain after chain and in order within each.

    Wherever a method takes `draws`, that is how many to use, evenly spaced, or a list of their positions.

    >>> import jaxbass
    >>> X = np.random.default_rng(0).random((200, 3))
    >>> surface = jaxbass.fit(X, X[:, 0] + 2 * X[:, 1])
    >>> surface.predict(X[:5], noise=True).shape
    (942, 5)
    >>> surface.sobol()["first"].round(1).to_dict()
    {'x1': 0.2, 'x2': 0.8, 'x3': 0.0}
    """

    inputs: InputSpace
    outputs: OutputMap
    degree: int
    parts: list[Draws]  # their outputs, side by side, are the latent outputs
    sampling: Sampling | None = None

    @property
    def form(self) -> Form:
        return Form(self.degree, bool(self.inputs.levels))

    @property
    def term_counts(self) -> np.ndarray:
        """[draw]: the number of terms, over all components."""
        return np.sum([part.active.sum(1) for part in self.parts], axis=0)

    @property
    def noise_sd(self) -> np.ndarray:
        """[draw] or [draw, output]: of an observation of average weight, dropped components included."""
        return self._shaped(Noise.of(self.parts, self.outputs, slice(None), True, True).sd())

    @cached_property
    def diagnostics(self) -> dict[str, Any]:
        """Rank-normalised split R-hat and bulk ESS of predictions and of the noise, and acceptance rates."""
        return convergence.diagnose(self.fitted, self.parts, self.form)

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
        """Draws of the mean as [draw, point] or [draw, point, output]; with `noise`, of a new observation.

        `weights` are the new observations', by default the average in training. `dropped` adds the error of
        dropped components, and by default follows `noise`.
        """
        x, chosen = self.inputs.encode(X), self._chosen(draws)
        added = Noise.of(self.parts, self.outputs, chosen, noise, noise if dropped is None else dropped)
        spreads, rng = self._spreads(weights, len(x)), _generator(seed)
        return self._shaped(added.add_to(self._means(x, chosen, device), spreads, rng))

    def summary(
        self, X: Any, level: float = 0.95, *, noise: bool = False, seed: int = 0, weights: Any = None
    ) -> pd.DataFrame:
        """`predict`'s mean and highest-density interval, a row a point (and output), in bounded memory."""
        x, chosen = self.inputs.encode(X), self._chosen(None)
        added = Noise.of(self.parts, self.outputs, chosen, noise, noise)
        spreads, rng = self._spreads(weights, len(x)), _generator(seed)
        step, tables = max(1, VALUES_AT_ONCE // len(chosen) // len(self.outputs.names)), []
        for start in range(0, max(1, len(x)), step):
            means = self._means(x[start : start + step], chosen)
            estimate = means.mean(0).ravel()
            observed = added.add_to(means, spreads[start : start + step], rng)
            tables.append(summarised(observed, level).assign(estimate=estimate))
        index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(x), name="point")
        if not self.outputs.scalar:
            index = pd.MultiIndex.from_product(
                [index.to_flat_index(), self.outputs.names], names=["point", "output"]
            )
        return pd.concat(tables).set_axis(index)

    def mean_function(self) -> Callable[[Any], Any]:
        """The posterior mean as a pure JAX function of x [..., input], to `jit`, `vmap` and `grad`.

        x is in the user's units and the order of `inputs.names`, with a level as its position in
        `inputs.levels`. The function works in JAX's default precision.
        """
        inputs, outputs = self.inputs, self.outputs
        span = np.where((inputs.high > inputs.low) & (inputs.level_counts == 0), inputs.high - inputs.low, 1)
        constants = Average.of(self._splines), inputs.low, span, outputs.centre, outputs.loadings

        def mean(x: Any) -> Any:
            x = jnp.asarray(x, float)
            if x.shape[-1:] != span.shape:
                raise InputError(
                    f"x needs a last axis of {counted(len(span), 'input')}, not shape {x.shape}."
                )
            # Fresh copies: JAX remembers an array's float32 form, and would hand it to float64 code later.
            average, low, width, centre, loadings = jax.tree.map(np.copy, constants)
            latent = average.values(((x - low) / width).reshape(-1, len(span)).T, self.form)
            values = centre + jnp.matmul(latent, loadings, precision="highest")
            return self._shaped(values.reshape(*x.shape[:-1], len(centre)))

        return mean

    def sobol(
        self, level: float = 0.95, *, draws: Any = None, each_draw: bool = False, **options: Any
    ) -> pd.DataFrame:
        """Each input's share of the variance: `first` alone, and `total` with its interactions.

        Args:
            each_draw: a row for each draw, in place of means and highest-density intervals.
            by_output: a row for each output and input. Otherwise the outputs' variances are added.
            groups: {name: inputs} to count as one input.
            bounds: {input: (low, high)}. By default each is uniform on its training range, or its levels.
            prior: {input: a frozen SciPy distribution, or {level: probability}}.
            relative: False gives variances, not shares.
        """
        with runtime.using():
            found = sensitivity.indices(self._function(draws), False, **options)
        return sensitivity.index_table(*found, level, each_draw)

    def interactions(
        self, level: float = 0.95, *, draws: Any = None, each_draw: bool = False, **options: Any
    ) -> pd.DataFrame:
        """The variance `share` of each set of inputs that interact in any draw. Options as for `sobol`."""
        with runtime.using():
            found = sensitivity.indices(self._function(draws), True, **options)
        return sensitivity.index_table(*found, level, each_draw)

    def main_effects(
        self, level: float = 0.95, *, draws: Any = None, bounds: Any = None, prior: Any = None
    ) -> pd.DataFrame:
        """E[y | input] − E[y] along each input: columns input, value, output, estimate, lower and upper."""
        with runtime.using():
            return sensitivity.main_effects(self._function(draws), level, bounds, prior)

    def resume(self, iterations: int, *, device: str | None = None, progress: bool = False) -> "Surface":
        """A new surface, with every chain run `iterations` further.

        Warm-up and thinning become those of a fit of the total length, so the number of draws stays bounded.
        """
        sampling = self.fitted
        total = sampling.blocks * BLOCK + check_count("iterations", iterations, 1, MOST_ITERATIONS)
        longer = replace(sampling, settings=replace(sampling.settings, iterations=total))
        with runtime.using(device):
            sampling, parts = run(longer, self.form, self.parts, progress)
        return replace(self, parts=parts, sampling=sampling)

    def to_arviz(self, X: Any = None) -> Any:
        """An xarray DataTree of the noise SD, the number of terms and, at the points X, the mean."""
        output = [] if self.outputs.scalar else ["output"]
        variables = {"noise_sd": (output, self.noise_sd), "terms": ([], self.term_counts)}
        if X is not None:
            variables["mean"] = (["point", *output], self.predict(X))
        return convergence.data_tree(variables, self.fitted.settings.chains, self.outputs.names)

    @property
    def fitted(self) -> Sampling:
        if self.sampling is None:
            raise InputError("Only a surface that jaxbass.fit made keeps its data and chains.")
        return self.sampling

    def __repr__(self) -> str:
        return (
            f"<Surface of {listing(self.outputs.names, 4)} on {listing(self.inputs.names)}: "
            f"{counted(len(self.term_counts), 'draw')}, {self.term_counts.mean():.1f} terms on average>"
        )

    @cached_property
    def _splines(self) -> Splines:
        return Splines.of(self.parts)

    def _function(self, draws: Any) -> sensitivity.Function:
        return sensitivity.Function(
            self.inputs, self.outputs, self._splines.take(self._chosen(draws)), self.form
        )

    def _shaped(self, values: Any) -> Any:
        return values[..., 0] if self.outputs.scalar else values

    def _chosen(self, draws: Any) -> np.ndarray:
        every = np.arange(len(self.parts[0].log_g))
        if np.ndim(draws) == 0:
            count = len(every) if draws is None else min(len(every), check_count("draws", draws, 1))
            return np.arange(count) * len(every) // count
        check_count("The number of draws", len(draws), 1)
        return np.array(
            [check_count("A draw's position", draw, -len(every), len(every) - 1) for draw in draws]
        )

    def _spreads(self, weights: Any, points: int) -> np.ndarray:
        """Each new observation's noise SD, relative to the average one's."""
        if weights is None:
            return np.ones(points)
        if not (weights := read_weights(weights, points)).all():
            raise InputError("A new observation needs a weight above 0.")
        return np.sqrt(self.fitted.observations.weights.mean() / weights)

    def _means(self, x: np.ndarray, chosen: np.ndarray, device: str | None = None) -> np.ndarray:
        with runtime.using(device):
            return predict(
                self._splines.take(chosen), x, self.form, self.outputs.centre, self.outputs.loadings
            )


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(runtime.key_data(check_count("seed", seed, 0)))
