"""Figures and the HTML report: `from jaxbass import report`."""

from jaxbass.report.figures import plot_errors, plot_posterior, plot_predictions, plot_probabilities
from jaxbass.report.provenance import Provenance
from jaxbass.report.results import write_report
from jaxbass.report.style import COLORS, finish, label, looks, panels, save_figure, styled
from jaxbass.report.surface import plot_fit, plot_main_effects, plot_residuals, plot_sobol, plot_traces

__all__ = [
    "COLORS",
    "Provenance",
    "finish",
    "label",
    "looks",
    "panels",
    "plot_errors",
    "plot_fit",
    "plot_main_effects",
    "plot_posterior",
    "plot_predictions",
    "plot_probabilities",
    "plot_residuals",
    "plot_sobol",
    "plot_traces",
    "save_figure",
    "styled",
    "write_report",
]
