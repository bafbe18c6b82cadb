"""Bayesian inverse prediction with adaptive spline surfaces, in JAX."""

import lazy_loader

__version__ = "0.2.0"

# __init__.pyi lists the public names. Each loads on first use, so that the command line starts without JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
