"""Time jaxbass, beside pyBASS and impala where they are installed, and print a Markdown table.

A first call includes compilation, and a warm time is the least of up to five repeats. A ratio is the rival's
time over the warm one. The status is not 0 if a section breaks or a check fails; a missed target leaves it 0.
"""

import os
import time
from functools import partial
from pathlib import Path

import click

from benchmarks import sections
from benchmarks.setting import RELEASE, SIMULATED_CONDITIONS, Setting
from benchmarks.table import Row, markdown
from jaxbass.basics.errors import InputError
from jaxbass.basics.files import replacing

SECTIONS_HELP = f"""Sections: {", ".join(sections.SECTIONS)}. The part before a hyphen names a group.

On a CPU all run but {", ".join(sections.ON_REQUEST)}; on a GPU, {", ".join(sections.ON_GPU)}, which
together are stopped at {sum(sections.ON_GPU.values())} seconds."""


def _items(text: str | None) -> list[str]:
    return [item.strip() for item in (text or "").split(",") if item.strip()]


@click.command(help=__doc__, epilog=SECTIONS_HELP)
@click.option("--study", type=click.Path(exists=True, path_type=Path), help="By default, a simulated one.")
@click.option("--conditions", help="The study's, as a,b,c.")
@click.option("--known", help="Conditions that are given at calibration; feed, for the simulated study.")
@click.option("--folds", type=int, help="Of each evaluation. By default, one a run.")
@click.option(
    "--baseline", default=RELEASE, show_default=True, help="The revision for the sections so named."
)
@click.option("--device", type=click.Choice(["cpu", "gpu"]), default="cpu", show_default=True)
@click.option("--only", help="Sections to run, as a,b,c.")
@click.option("--quick", is_flag=True, help="Small sizes, to see that it all runs.")
@click.option("--rivals/--no-rivals", default=True, help="Whether to time pyBASS and impala, which are slow.")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Save the table here too.")
def main(
    study: Path | None,
    conditions: str | None,
    known: str | None,
    folds: int | None,
    baseline: str,
    device: str,
    only: str | None,
    quick: bool,
    rivals: bool,
    out: Path | None,
) -> None:
    if study and not conditions:
        raise click.UsageError("--study needs --conditions.")
    if unknown := [name for name in _items(only) if not sections.named(name)]:
        raise click.UsageError(f"No section is named {unknown[0]}; --help lists them.")
    names = _items(conditions) or list(SIMULATED_CONDITIONS)
    given = _items("feed" if known is None and not conditions else known)
    if not set(given) < set(names):
        raise click.UsageError("--known must name some of --conditions, and not all.")
    setting = Setting(study, names, given, device, quick, rivals, folds or (2 if quick else None), baseline)
    _set_environment(device)
    try:
        heading = sections.in_new_process(sections.heading, setting)
    except InputError as error:
        raise click.ClickException(str(error)) from error
    click.echo("\n".join(heading))
    rows: list[Row] = []
    for name in sections.chosen(_items(only), device):
        start = time.perf_counter()
        allowed = sections.ON_GPU[name] if device == "gpu" and not only else None
        for row in sections.rows_of(partial(sections.run, name, setting), name, allowed):
            rows.append(row)
            click.echo(row)
            if out:  # after each row, so that a run cut short leaves what it had
                with replacing(out) as path:
                    path.write_text(markdown(heading, rows), encoding="utf-8")
        click.echo(f"({name} took {time.perf_counter() - start:.0f} s)")
    click.echo("\n" + markdown(heading, rows))
    if failed := [f"{row.work} ({row.note})" for row in rows if row.failed]:
        raise click.ClickException(f"Failed: {'; '.join(failed)}")


def _set_environment(device: str) -> None:
    """For the sections' processes. Where OpenBLAS is held to an older kernel, the rivals would be slowed."""
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    if device == "cpu":
        os.environ["JAX_PLATFORMS"] = "cpu"


if __name__ == "__main__":
    main()
