"""The command line. JAX, pandas and matplotlib load inside a command, so that --help answers at once."""

import atexit
import gc
import warnings
from functools import cache
from typing import Any

import click

from jaxbass import __version__
from jaxbass.basics.errors import InputError
from jaxbass.cli.calibrate import calibrate, compare, weigh
from jaxbass.cli.evaluate import demo, evaluate
from jaxbass.cli.study import inspect, simulate, train

OBJECTS_BETWEEN_COLLECTIONS = 1_000_000  # imports alone make half as many, and the work leaves few in cycles


@cache
def _note_once(message: str) -> None:
    """A library's warning, without the line of source that means nothing to a user."""
    click.echo(f"Note: {message}", err=True)


class _Commands(click.Group):
    def __call__(self, *args: Any, **options: Any) -> Any:
        """Run as a process's only job. Searching the libraries' objects for garbage would take a second."""
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)  # Python's last searches, as it exits, skip what is frozen
        return super().__call__(*args, **options)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["command"] = ["jaxbass", *args]  # reports record it
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use

    def invoke(self, ctx: click.Context) -> Any:
        """Bad input and a full disk are the user's to mend, so they get a message and no traceback."""
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: _note_once(str(message))
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (InputError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(
    cls=_Commands,
    commands=[demo, simulate, inspect, evaluate, train, calibrate, weigh, compare],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="jaxbass")
def main() -> None:
    """Infer the conditions that made a sample from its particles, with intervals.

    Lists are comma-separated, or given by repeating the option. Put a name that holds a comma in double
    quotes: --features '"Area, px",Round'.
    """
