"""Figures and the HTML report: `from jaxbass import report`."""

from jaxbass.report.answers import plot_pairs, plot_ratios, plot_samples
from jaxbass.report.explanation import plot_explanation
from jaxbass.report.figures import plot_errors, plot_posterior, plot_predictions, plot_probabilities
from jaxbass.report.provenance import Provenance
from jaxbass.report.results import write_report
from jaxbass.report.style import COLORS, finish, label, looks, panels, save_figure, styled
from jaxbass.report.surface import plot_fit, plot_main_effects, plot_residuals, plot_sobol, plot_traces
from jaxbass.report.validity import plot_coverage, plot_tippett

__all__ = [
    "COLORS",
    "Provenance",
    "finish",
    "label",
    "looks",
    "panels",
    "plot_coverage",
    "plot_errors",
    "plot_explanation",
    "plot_fit",
    "plot_main_effects",
    "plot_pairs",
    "plot_posterior",
    "plot_predictions",
    "plot_probabilities",
    "plot_ratios",
    "plot_residuals",
    "plot_samples",
    "plot_sobol",
    "plot_tippett",
    "plot_traces",
    "save_figure",
    "styled",
    "write_report",
]
