"""The options that several commands share."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Any], Any]
COUNT = click.IntRange(min=1)


def _split(ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> list[str] | None:
    """Each text is a row of CSV, so that quotes protect a comma. An option not given is None."""
    try:
        items = [item.strip() for row in csv.reader(texts, skipinitialspace=True) for item in row]
    except csv.Error as error:
        raise click.BadParameter("a list must be on one line") from error
    if texts and not any(items):
        raise click.BadParameter("the list is empty")
    return [item for item in items if item] or None


def list_option(name: str, help: str, metavar: str = "NAMES", **settings: Any) -> Decorator:
    return click.option(name, multiple=True, callback=_split, metavar=metavar, help=help, **settings)


def _repeated_option(name: str, help: str, metavar: str) -> Decorator:
    """A list that is given only by repeating the option, since its items often hold commas."""
    return click.option(
        name,
        multiple=True,
        callback=lambda ctx, option, texts: list(texts) or None,
        metavar=metavar,
        help=help,
    )


sheet_option = _repeated_option(
    "--sheet", "The sheet to read in workbooks; repeat it if they differ.", "NAME"
)


def out_option(metavar: str, help: str, **settings: Any) -> Decorator:
    def path(text: str | Path) -> Path:
        if not text:  # an unset shell variable must not mean the current folder
            raise ValueError("the path is empty")
        return Path(text).expanduser()

    settings = settings or {"required": True}
    return _together(
        click.option("--out", type=path, metavar=metavar, help=help, **settings),
        click.option("--overwrite", is_flag=True, help="Replace files at --out that jaxbass did not write."),
    )


def _together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def study_options(required: bool = True) -> Decorator:
    return _together(
        click.argument("study", nargs=-1, required=True),
        list_option("--conditions", "The columns that say how each run was made.", required=required),
        click.option(
            "--design", metavar="FILE", help="A sheet with a row a run; STUDY is then its particles."
        ),
        sheet_option,
        click.option("--run", default="run", show_default=True, metavar="NAME", help="The runs' column."),
        list_option("--features", "The measured columns to use.  [default: numbers that vary within runs]"),
        list_option("--categorical", "Conditions whose numbers are only labels."),
        list_option("--curves", "Prefixes of numbered columns that form a curve.", "PREFIXES"),
        list_option("--outlines", "The same for outlines, whose rotation is ignored.", "PREFIXES"),
        list_option("--log", "Conditions on a log scale, or none.  [default: decided from the design]"),
        list_option("--ordered", "Levels from least to most, as grade=B:A:AA.", "NAME=LEVELS"),
        click.option(
            "--image",
            metavar="NAME",
            help="The column that groups a run's particles, or none.  [default: found by name]",
        ),
    )


training_options = _together(
    click.option("--components", type=COUNT, metavar="N", help="Principal components of the features."),
    click.option("--iterations", type=COUNT, metavar="N", help="Steps of a surface's chain, with warm-up."),
    click.option("--chains", type=COUNT, metavar="N", help="Chains for each surface."),
    click.option("--size", metavar="FEATURE", help="A size feature to condition on, for sieved samples."),
    click.option(
        "--forward", metavar="MODEL", help="The forward model: auto, bass, linear or gp.  [default: auto]"
    ),
)

steps_option = click.option(
    "--steps", type=COUNT, metavar="N", help="Steps of each particle's chain, with warm-up."
)

calibration_options = _together(
    list_option("--bounds", "The range to search, as x1=0:1.", "NAME=LOW:HIGH"),
    list_option(
        "--prior",
        "As x1=normal:MEAN:SD, uniform:LOW:HIGH, loguniform:LOW:HIGH or triangular:LOW:MODE:HIGH; "
        "for levels, as feed=solid:0.7,solution:0.3.",
        "NAME=PRIOR",
    ),
    list_option(
        "--error",
        "The SD of an error that the sample's measurements share: one for all, or as area=0.5. "
        "Or a FILE with the errors' covariance, or infer.",
        "[NAME=]SD",
    ),
    steps_option,
)

level_option = click.option(
    "--level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.95,
    show_default=True,
    metavar="SHARE",
    help="The probability that an interval holds.",
)

running_options = _together(
    click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, metavar="N"),
    click.option(
        "--device",
        type=click.Choice(["cpu", "gpu"], case_sensitive=False),
        help="Where to compute.  [default: a GPU if there is one]",
    ),
)

question_options = _together(
    out_option("DIR", "The folder for the report, tables and figures."),
    list_option("--known", "Conditions that are given, as feed=solid.", "NAME=VALUE"),
    sheet_option,
    click.option("--pool", is_flag=True, help="Pool a sample's files or labels even if they differ."),
    click.option("--reference", metavar="SAMPLE", help="A known sample, measured on the same instrument."),
    click.option(
        "--reference-run", metavar="NAME", help="The study's run that the reference measures again."
    ),
    list_option("--reference-known", "Or else the reference's conditions.", "NAME=VALUE"),
    calibration_options,
    running_options,
)

slurm_options = _together(
    click.option("--partition", metavar="NAME", help="Send the folds to this Slurm partition."),
    click.option("--gpus", type=click.IntRange(min=0), metavar="N", help="GPUs for each Slurm job."),
    click.option("--time", metavar="TIME", help="Each Slurm job's limit, in minutes or as H:MM:SS."),
    click.option("--jobs", type=COUNT, metavar="N", help="How many Slurm jobs share the folds."),
    click.option("--cpus", type=COUNT, metavar="N", help="Cores for each Slurm job."),
    click.option("--memory", type=COUNT, metavar="GB", help="Memory for each Slurm job."),
    click.option("--account", metavar="NAME", help="The Slurm account to charge."),
    _repeated_option(
        "--sbatch", "Any other option of sbatch, as qos=high; repeat it for each.", "NAME[=VALUE]"
    ),
)


def taken(options: dict[str, Any], *names: str) -> dict[str, Any]:
    """Those of `names` that were given, so that the library's own defaults hold for the rest."""
    return {name: options[name] for name in names if options[name] is not None}


STUDY = (
    "design",
    "sheet",
    "run",
    "conditions",
    "features",
    "categorical",
    "curves",
    "outlines",
    "log",
    "ordered",
    "image",
)
TRAINING = ("components", "iterations", "chains", "size", "forward")
SLURM = ("partition", "gpus", "time", "jobs", "cpus", "memory", "account", "sbatch")
