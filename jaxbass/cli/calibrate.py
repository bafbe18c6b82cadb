"""The command that infers a sample's conditions."""

from pathlib import Path
from typing import Any

import click

import jaxbass
from jaxbass.basics.errors import InputError
from jaxbass.cli import steps
from jaxbass.cli.options import (
    calibration_options,
    list_option,
    out_option,
    running_options,
    sheet_option,
    taken,
)


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("sample", nargs=-1, required=True)
@out_option("DIR", "The folder for the report, tables and figures.")
@list_option("--known", "Conditions that are given, as feed=solid.", "NAME=VALUE")
@sheet_option
@calibration_options
@running_options
def calibrate(
    model: Path,
    sample: tuple[str, ...],
    out: Path,
    overwrite: bool,
    level: float,
    seed: int,
    device: str | None,
    **options: Any,
) -> None:
    """Infer the conditions of one sample.

    MODEL is what train saved. SAMPLE is the particles of one run: a file, several files, a folder or a glob.
    """
    steps.start_device(device)

    from jaxbass.basics.checks import check_level
    from jaxbass.basics.names import counted, listing
    from jaxbass.calibration.wording import posterior_answer
    from jaxbass.cli.values import calibration_arguments, known_values
    from jaxbass.io.locate import list_files
    from jaxbass.report import write_report
    from jaxbass.report.folder import check_folder
    from jaxbass.report.results import calibration_files

    check_level(level)
    emulator, files = jaxbass.load(model), list_files(sample)
    if not isinstance(emulator, jaxbass.Emulator):
        raise InputError(
            f"{model} holds a saved {type(emulator).__name__}, not the emulator that train saves."
        )
    check_folder(out, "calibration", calibration_files(), [model, *files], overwrite)
    steps.keep_apart(out, sample)
    known, arguments = known_values(options["known"], emulator), calibration_arguments(options, emulator)
    arguments |= taken(options, "sheet")
    provenance = steps.provenance([model, *files])
    about = (
        f"Emulator: method {emulator.method}, trained on {counted(len(emulator.design), 'run')}\n"
        f"Features: {listing(emulator.features, 40)}\nSample: {listing(files, 5)}"
    )
    click.echo(about)
    posterior = emulator.calibrate(files, known, seed=seed, device=device, progress=True, **arguments)
    page = write_report(posterior, out, level=level, provenance=provenance, about=about, overwrite=overwrite)
    steps.conclude(posterior_answer(posterior, level), page)
