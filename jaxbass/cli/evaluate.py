"""The commands that hold runs out and score their predictions."""

from pathlib import Path
from typing import Any

import click

import jaxbass
from jaxbass.cli import steps
from jaxbass.cli.options import (
    COUNT,
    SLURM,
    TRAINING,
    calibration_options,
    level_option,
    list_option,
    out_option,
    running_options,
    slurm_options,
    steps_option,
    study_options,
    taken,
    training_options,
)

CHECKPOINTS = "checkpoints"


@click.command()
@study_options()
@out_option("DIR", "The folder for the report, tables, figures and finished folds.")
@list_option("--method", "Any of joint, particle, ridge, extra_trees and gp.  [default: joint]", "METHODS")
@list_option("--known", "Conditions whose true value is given at calibration.")
@click.option("--by", metavar="NAME", help="Train within each level of this condition, which is then known.")
@click.option("--folds", type=COUNT, metavar="K", help="Group the runs into K folds.  [default: one a run]")
@list_option("--groups", "Hold out together the runs that share these conditions.")
@list_option("--particles", "Cut each held-out sample down to this many; a list tries each.", "COUNTS")
@click.option("--ratios", is_flag=True, help="Also score the likelihood ratios of weigh and compare.")
@training_options
@calibration_options
@level_option
@running_options
@slurm_options
def evaluate(out: Path, overwrite: bool, **options: Any) -> None:
    """Measure how well held-out runs' conditions are told.

    STUDY is a table with a row a particle or, with --design, a folder, a glob or several files. Finished
    folds are kept under --out, so the same command resumes after an interruption.
    """
    from jaxbass import runtime
    from jaxbass.cli.values import calibration_arguments

    if slurm := taken(options, *SLURM):
        runtime.start_cpu_alone()  # this process only waits, so it must not hold a login node's GPU
        click.echo("Device: chosen on Slurm's nodes")
    else:
        steps.start_device(options["device"])
    steps.keep_apart(out, options["study"])
    study = steps.read_study(options)
    arguments = taken(
        options, "method", "known", "by", "folds", "groups", "ratios", "level", "seed", "device", *TRAINING
    )
    if counts := [COUNT.convert(count, None, None) for count in options["particles"] or []]:
        arguments["particles"] = counts if len(counts) > 1 else counts[0]
    arguments |= calibration_arguments(options, study)
    _run(study, out, overwrite, None, checkpoint=out / CHECKPOINTS, slurm=slurm or None, **arguments)


@click.command()
@out_option("DIR", "The folder for the report and figures.", default="jaxbass-demo", show_default=True)
@click.option("--runs", type=COUNT, default=76, show_default=True, metavar="N", help="Runs to simulate.")
@click.option("--particles", type=COUNT, default=200, show_default=True, metavar="N", help="Particles a run.")
@click.option("--folds", type=COUNT, default=8, show_default=True, metavar="K", help="Folds of runs.")
@list_option("--method", "The methods to compare.  [default: joint,particle]", "METHODS")
@training_options
@steps_option
@running_options
def demo(
    out: Path, overwrite: bool, runs: int, particles: int, method: list[str] | None, **options: Any
) -> None:
    """Compare both methods on a simulated study."""
    steps.start_device(options["device"])
    table = jaxbass.simulate(options["seed"], runs=runs, particles=particles)
    study = jaxbass.Study(table, conditions=["feed", *table.filter(regex=r"^x\d$")])
    click.echo(f"A simulated study, with feed known, in {options['folds']} folds in place of one a run.")
    arguments = taken(options, *options) | {"method": method or ["joint", "particle"], "known": ["feed"]}
    _run(study, out, overwrite, "simulated study", **arguments)


def _run(study: Any, out: Path, overwrite: bool, title: str | None, **arguments: Any) -> None:
    from jaxbass.evaluation.methods import options_by_method
    from jaxbass.report import write_report
    from jaxbass.report.contents.evaluations import EVALUATION, evaluation_files
    from jaxbass.report.findings import evaluation_answer
    from jaxbass.report.folder import check_folder

    methods = options_by_method(arguments.get("method", "joint"), {})
    names = evaluation_files(methods, arguments.get("particles"))
    check_folder(out, EVALUATION, names, study.sources, overwrite)
    click.echo(study.describe(brief=True))
    provenance = steps.provenance(study.sources)
    result = jaxbass.evaluate(study, progress=True, **arguments)
    page = write_report(
        result, out, title=title, provenance=provenance, about=study.describe(), overwrite=overwrite
    )
    if title:
        click.echo(f"\nResults on the {title}:", nl=False)
    steps.conclude(evaluation_answer(result), page)
