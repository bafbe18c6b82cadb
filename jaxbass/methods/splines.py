"""What the methods' spline surfaces have in common."""

import numpy as np

from jaxbass import runtime
from jaxbass.spline.basis import Form
from jaxbass.spline.chain import Draws
from jaxbass.spline.predict import Splines, predict


def mean_of_draws(parts: list[Draws], x: np.ndarray) -> np.ndarray:
    """The outputs [point, output] of all parts side by side, averaged over the draws."""
    outputs = sum(part.intercept.shape[1] for part in parts)
    form = Form(categorical=any(part.terms.subset.any() for part in parts))
    with runtime.using():
        return predict(Splines.of(parts), x, form, np.zeros(outputs), np.eye(outputs)).mean(0)
