"""The steps that commands have in common."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import jaxbass
from jaxbass.basics.errors import InputError
from jaxbass.cli.options import STUDY, taken

if TYPE_CHECKING:
    from jaxbass.basics.answer import Answer
    from jaxbass.report import Provenance


def start_device(device: str | None) -> None:
    """Name the device, or fail if it cannot be used. Call it before importing blackjax, which starts JAX."""
    from jaxbass import runtime

    runtime.enable_compilation_cache()
    if device == "cpu":
        runtime.start_cpu_alone()
    with runtime.using(device):
        click.echo(f"Device: {runtime.describe_device()}")


def read_study(options: dict[str, Any]) -> Any:
    arguments = taken(options, *STUDY)
    if [name.lower() for name in arguments.get("log", [])] == ["none"]:
        arguments["log"] = []
    if arguments.get("image", "").lower() == "none":
        arguments["image"] = False
    if "ordered" in arguments:
        pairs = [item.partition("=") for item in arguments["ordered"]]
        arguments["ordered"] = {name: levels.split(":") for name, _, levels in pairs}
    return jaxbass.read_study(list(options["study"]), **arguments)


def keep_apart(out: Path, sources: Iterable[str]) -> None:
    """Tables written under a folder of particle files would be read as particles the next time."""
    for source in sources:
        folder = Path(source).expanduser()
        if folder.is_dir() and out.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{out} is within the input folder {source}; write the results outside it.")


def provenance(inputs: Iterable[Any]) -> "Provenance":
    from jaxbass.report import Provenance

    ctx = click.get_current_context()
    given = {option.name: ctx.params.get(str(option.name)) for option in ctx.command.params}
    options = {
        str(name): _as_typed(value)
        for name, value in given.items()
        if value is not None and value is not False
    }
    return Provenance.of(inputs, options, ctx.meta["command"])


def _as_typed(value: Any) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def conclude(answer: "Answer", page: Path) -> None:
    """Warnings open the answer, and come once more last of all, where the eye rests."""
    click.echo(f"\n{answer.text()}\n\nReport: {page}\nTables and figures (PNG and PDF): {page.parent}")
    for warning in answer.warnings:
        click.secho(f"WARNING: {warning}", fg="red", bold=True, err=True)
