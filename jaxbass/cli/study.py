"""Commands that make, read and learn a study."""

from pathlib import Path
from typing import Any

import click

import jaxbass
from jaxbass.basics.errors import InputError
from jaxbass.cli import steps
from jaxbass.cli.options import (
    COUNT,
    TRAINING,
    out_option,
    running_options,
    study_options,
    taken,
    training_options,
)


@click.command()
@out_option("FILE", "The CSV file to write; gzipped if it ends in .gz.")
@click.option("--runs", type=COUNT, metavar="N", help="How many runs.  [default: 76]")
@click.option("--particles", type=COUNT, metavar="N", help="Particles a run.  [default: 81 to 4,643]")
@click.option("--run-effect", type=float, metavar="SCALE", help="Scales run-to-run effects.  [default: 1]")
@click.option("--levels", type=COUNT, metavar="N", help="Put each condition on this many levels.")
@click.option("--surfaces", type=int, metavar="N", help="The true surfaces' seed.  [default: --seed]")
@click.option("--curves", is_flag=True, help="Add each particle's outline and texture profile.")
@running_options
def simulate(out: Path, overwrite: bool, device: str | None, **options: Any) -> None:
    """Write a simulated study, at the scale of the paper's."""
    from jaxbass import runtime
    from jaxbass.io.destinations import Destination
    from jaxbass.io.writing import write_table

    if device == "gpu":
        raise InputError("The simulator runs on the CPU alone, not on a GPU; leave out --device.")
    if out.suffix.lower() in (".xlsx", ".xlsm", ".parquet", ".pq"):
        raise InputError(f"simulate writes CSV, not {out.suffix}; name the file .csv or .csv.gz.")
    destination = Destination(out.parent, out.name, "simulated study", overwrite=overwrite)
    destination.check([out.name])
    runtime.start_cpu_alone()
    table = jaxbass.simulate(**taken(options, *options))
    destination.write({out.name: lambda path: write_table(table, path)})
    click.echo(f"Simulated {table['run'].nunique()} runs and {len(table):,} particles on the CPU: {out}")


@click.command()
@study_options(required=False)
def inspect(**options: Any) -> None:
    """Show what is understood of a study.

    That is its runs, particles, conditions and features, the design's weaknesses, and what was left out and
    why. Without --conditions, list the columns to choose them from.
    """
    click.echo(steps.read_study(options).describe() if options["conditions"] else _columns(options))


def _columns(options: dict[str, Any]) -> str:
    from jaxbass.basics.names import counted, listing
    from jaxbass.io.locate import list_files
    from jaxbass.io.reading import check_sheets, read_file

    files = list_files(options["study"], without=options["design"])
    lines = [f"The first of {len(files):,} files is shown."] if len(files) > 1 else []
    sheets = options["sheet"] or []
    tables = {path: read_file(path, (), sheets) for path in filter(None, [options["design"], files[0]])}
    check_sheets(tables.values(), sheets, listing(tables))
    for path, table in tables.items():
        numbers = table.select_dtypes("number").columns
        lines += [
            f"{path}: {counted(len(table), 'row')}",
            f"  numbers: {listing(numbers, 100) or 'none'}",
            f"  text: {listing(table.columns.drop(numbers), 100) or 'none'}",
            *(f"  {note}" for note in table.attrs.get("notes", [])),
        ]
    return "\n".join([*lines, "Name the conditions with --conditions to see the runs and the features used."])


@click.command()
@study_options()
@out_option("MODEL", "The file to save the emulator in.")
@click.option(
    "--method",
    type=click.Choice(["joint", "particle"], case_sensitive=False),
    default="joint",
    show_default=True,
    help="The whole sample at once, or each particle alone as in the paper.",
)
@training_options
@running_options
def train(out: Path, overwrite: bool, method: str, seed: int, device: str | None, **options: Any) -> None:
    """Learn an emulator from a study, and save it.

    STUDY is a table with a row a particle or, with --design, a folder, a glob or several files.
    """
    from jaxbass.io.destinations import check_replaceable
    from jaxbass.report.findings import record_answer
    from jaxbass.storage.archive import is_saved

    steps.start_device(device)
    study = steps.read_study(options)
    check_replaceable([out], is_saved, study.sources, overwrite)
    click.echo(study.describe(brief=True))
    settings = taken(options, *TRAINING)
    emulator = jaxbass.train(study, method, seed=seed, device=device, progress=True, **settings)
    click.echo(f"\n{record_answer(emulator.track_record, emulator.warnings).text()}\n")
    check_replaceable([out], is_saved, study.sources, overwrite)  # a file may have appeared meanwhile
    emulator.save(out)
    click.echo(f"Saved the emulator (method {method}): {out}")
