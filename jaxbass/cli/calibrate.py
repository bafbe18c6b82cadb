"""The commands that put a question about samples to a saved emulator."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

import jaxbass
from jaxbass.basics.errors import InputError
from jaxbass.cli import steps
from jaxbass.cli.options import level_option, question_options, taken


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("samples", metavar="SAMPLE...", nargs=-1, required=True)
@click.option("--each", is_flag=True, help="Calibrate each file, subfolder or labelled sample by itself.")
@click.option("--together", is_flag=True, help="Combine them as replicates: separate runs of one recipe.")
@click.option("--blend", is_flag=True, help="Infer the two recipes of a sample that mixes two materials.")
@click.option("--sample", metavar="COLUMN", help="The column that names each particle's sample.")
@level_option
@question_options
def calibrate(
    samples: tuple[str, ...], each: bool, together: bool, blend: bool, level: float, **options: Any
) -> None:
    """Infer the conditions of one sample, or of many.

    MODEL is what train saved. SAMPLE is a file, several files, a folder or a glob. All of it is one sample,
    unless you give --each or --together.
    """
    if each + together + blend > 1:
        raise InputError(
            "Give only one of --each (separate samples), --together (replicates) and --blend (a mixture)."
        )
    if options["sample"] is not None and not (each or together):
        raise InputError(
            "--sample names the column that parts the samples, so it needs --each or --together."
        )
    steps.start_device(options["device"])

    from jaxbass.calibration.questions.batches import batch_answer
    from jaxbass.calibration.questions.blends import blend_answer
    from jaxbass.calibration.wording import posterior_answer
    from jaxbass.report.contents import calibrations as c
    from jaxbass.report.contents.blends import BLEND, blend_files

    kind, names = (c.BATCH, c.batch_files()) if each else (c.CALIBRATION, c.calibration_files())
    if blend:
        kind, names = BLEND, blend_files()
    inputs = {"Samples" if each or together else "Sample": samples}
    emulator, arguments, write = _prepare(options, inputs, kind, names)
    arguments |= taken(options, "sample")
    if each:
        answers = emulator.calibrate_each(samples, **arguments)
        steps.conclude(batch_answer(answers, level), write(answers, level))
    elif blend:
        parts = emulator.calibrate_blend(samples, **arguments)
        steps.conclude(blend_answer(parts, level), write(parts, level))
    else:
        posterior = (emulator.calibrate_together if together else emulator.calibrate)(samples, **arguments)
        steps.conclude(posterior_answer(posterior, level), write(posterior, level))


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("sample", nargs=-1, required=True)
@click.option(
    "--recipes",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    metavar="FILE",
    help="A table with a row a recipe: its name, and any of its conditions. Write a range as 20 to 30.",
)
@question_options
def weigh(sample: tuple[str, ...], recipes: Path, **options: Any) -> None:
    """Weigh candidate recipes for a sample, by likelihood ratios.

    MODEL is what train saved. SAMPLE is the particles of one run: a file, several files, a folder or a glob.
    """
    steps.start_device(options["device"])

    from jaxbass.calibration.questions import ratios
    from jaxbass.calibration.questions.asking import Asking
    from jaxbass.report.contents.evidence import WEIGHING, weighing_answer, weighing_files

    inputs = {"Sample": sample, "Recipes": [str(recipes)]}
    emulator, arguments, write = _prepare(options, inputs, WEIGHING, weighing_files())
    weights = ratios.weigh(Asking(emulator, **arguments), sample, recipes)
    steps.conclude(weighing_answer(weights), write(weights, None))


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("first", metavar="SAMPLE")
@click.argument("second", metavar="SAMPLE")
@level_option
@question_options
def compare(first: str, second: str, level: float, **options: Any) -> None:
    """Weigh whether two samples were made under the same conditions.

    MODEL is what train saved. Each SAMPLE is a file, a folder or a quoted glob.
    """
    steps.start_device(options["device"])

    from jaxbass.calibration.questions import ratios
    from jaxbass.calibration.questions.asking import Asking
    from jaxbass.report.contents.evidence import COMPARISON, comparison_answer, comparison_files

    inputs = {"First sample": [first], "Second sample": [second]}
    emulator, arguments, write = _prepare(options, inputs, COMPARISON, comparison_files())
    ratio = ratios.same_conditions(Asking(emulator, **arguments), first, second)
    steps.conclude(comparison_answer(ratio, level), write(ratio, level))


def _prepare(
    options: dict[str, Any], inputs: Mapping[str, Sequence[Any]], kind: str, names: list[str]
) -> tuple[Any, dict[str, Any], Callable[[Any, float | None], Path]]:
    """Check all that can be checked before the work starts.

    Returns the emulator, the arguments of its `calibrate`, and a function that writes a result's report.
    """
    from jaxbass.basics.names import counted, listing
    from jaxbass.cli.values import calibration_arguments, error_files, known_values, reference_arguments
    from jaxbass.io.locate import list_files
    from jaxbass.report import write_report
    from jaxbass.report.folder import check_folder

    model, out, overwrite = options["model"], options["out"], options["overwrite"]
    further = {
        "Reference": options["reference"] and [options["reference"]],
        "Errors": error_files(options["error"]),
    }
    inputs = {**inputs, **{role: paths for role, paths in further.items() if paths}}
    emulator, files = jaxbass.load(model), {role: list_files(paths) for role, paths in inputs.items()}
    if not isinstance(emulator, jaxbass.Emulator):
        raise InputError(
            f"{model} holds a saved {type(emulator).__name__}, not the emulator that train saves."
        )
    sources = [model, *(file for each in files.values() for file in each)]
    check_folder(out, kind, names, sources, overwrite)
    steps.keep_apart(out, [str(path) for paths in inputs.values() for path in paths])
    arguments = calibration_arguments(options, emulator) | taken(options, "sheet", "pool", "seed", "device")
    arguments |= {"known": known_values(options["known"], emulator), "progress": True}
    arguments |= reference_arguments(options, emulator)
    provenance = steps.provenance(sources)
    lines = [
        f"Emulator: method {emulator.method}, trained on {counted(len(emulator.runs), 'run')}",
        f"Features: {listing(emulator.features, 40)}",
        *(f"{role}: {listing(each, 5)}" for role, each in files.items()),
    ]
    click.echo(about := "\n".join(lines))

    def write(result: Any, level: float | None) -> Path:
        return write_report(result, out, level=level, provenance=provenance, about=about, overwrite=overwrite)

    return emulator, arguments, write
