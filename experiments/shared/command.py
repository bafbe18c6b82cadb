"""The command line that every experiment has."""

import shlex
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import click

import jaxbass
from experiments.shared.running import file_names, run_trials, write_tables
from experiments.shared.sources import CONDITIONS, Source
from experiments.shared.trials import Setting, Trial
from jaxbass.basics.names import match_name
from jaxbass.cli import options as cli
from jaxbass.cli.evaluate import CHECKPOINTS
from jaxbass.io.destinations import Destination

RESULTS = Path(__file__).parents[2] / "results"
SEEDS = 3
_FULL = Source(reading={"conditions": CONDITIONS}, knobs={"runs": 76})
_QUICK = Source(
    reading={"conditions": ["feed", "x1", "x3"], "features": ["area", "solidity"]},
    knobs={"runs": 32, "particles": 40},
)


def main(*names: str) -> None:
    """Run the experiments in these modules. Each has the functions `trials`, `table_names` and `tables`."""
    experiments = {name: import_module(f"experiments.{name}") for name in names}
    alone = experiments[names[0]] if len(names) == 1 else None
    program = f"python -m {alone.__name__ if alone else 'experiments'}"
    about = alone.__doc__ if alone else "Run all the experiments."

    @click.command(
        help=f"{about}\n\nSTUDY is a table, or particle files with --design; by default, simulated."
    )
    @cli.study_options(required=False)
    @cli.list_option("--known", "Conditions whose true value is given at calibration, besides --by.")
    @click.option("--by", metavar="NAME", help="The categorical condition in feed's part.  [default: feed]")
    @click.option("--size", metavar="FEATURE", help="The feature that measures size.  [default: area]")
    @click.option(
        "--studies", type=click.Path(exists=True, file_okay=False), help="The public studies' folder."
    )
    @cli.out_option("DIR", "[default: results; results/quick; results/STUDY]", required=False)
    @click.option("--quick", is_flag=True, help="Tiny sizes and simple models, only to see that it runs.")
    @click.option("--seeds", type=cli.COUNT, metavar="N", help="[default: 3 on the simulator, otherwise 1]")
    @click.option(
        "--workers", type=cli.COUNT, default=1, metavar="N", help="Processes that share the trials."
    )
    @cli.running_options
    @cli.slurm_options
    def command(**options: Any) -> None:
        try:
            _run(experiments, options, _as_recorded(program, sys.argv[1:]))
        except jaxbass.InputError as error:
            raise click.ClickException(str(error)) from error

    command.params[0].required = False  # STUDY
    command(prog_name=program)


def _run(experiments: dict[str, ModuleType], options: dict[str, Any], command: str) -> None:
    setting, out = _setting(options), _folder(options)
    plans: dict[str, list[Trial]] = {}
    for name, experiment in experiments.items():
        try:
            plans[name] = list(experiment.trials(setting))
        except jaxbass.InputError as error:
            if len(experiments) == 1:
                raise
            click.echo(f"Skipping {name}: {error}", err=True)
    destinations = {
        name: _destination(experiments[name].table_names(setting), out, options) for name in plans
    }
    checkpoint = out / CHECKPOINTS
    call = {"resumed": any(checkpoint.glob("*.fold")), "command": [command]}
    where = {"device": options["device"], "slurm": cli.taken(options, *cli.SLURM) or None}
    every_trial = [trial for trials in plans.values() for trial in trials]
    outcomes = run_trials(every_trial, options["workers"], checkpoint=checkpoint, **where)
    failed = []
    for name, trials in plans.items():
        if all(trial.work_text in outcomes for trial in trials):
            done = [(trial, outcomes[trial.work_text]) for trial in trials]
            click.echo(f"Wrote {write_tables(done, experiments[name].tables, destinations[name], call)}")
        else:
            failed.append(name)
    if failed:
        raise click.ClickException(
            f"Trials failed in {', '.join(failed)}. A second call runs only the folds that are missing."
        )
    click.echo(f"To draw the figures: scripts/figures {shlex.quote(str(out))}")


def _destination(tables: list[str], out: Path, options: dict[str, Any]) -> Destination:
    """Where these tables go, once it is clear that they would replace none of the user's files."""
    overwrite = options["overwrite"] or out.resolve() == RESULTS.resolve()  # git keeps the project's results
    inputs = list(filter(None, [*options["study"], options["design"]]))
    destination = Destination(out, tables[0], "experiment", inputs, overwrite)
    destination.check(file_names(tables))
    return destination


def _setting(options: dict[str, Any]) -> Setting:
    files, quick = tuple(options["study"]), options["quick"]
    if files and not options["conditions"]:
        raise jaxbass.InputError("Name the study's conditions with --conditions.")
    source = Source(files) if files else _QUICK if quick else _FULL
    source = source.read_with(**cli.taken(options, *cli.STUDY))
    study = source.study()
    feed = _chosen(options["by"], "feed", study.categorical, "categorical condition")
    size = _chosen(options["size"], "area", study.features, "feature")
    known = {feed, *(match_name(name, study.conditions, "condition") for name in options["known"] or [])}
    count = options["seeds"] or (1 if files or quick else SEEDS)
    sources = {seed: source.turn(seed=seed) for seed in range(options["seed"], options["seed"] + count)}
    studies = Path(options["studies"]) if options["studies"] else None
    return Setting(sources, [name for name in study.conditions if name in known], feed, size, studies, quick)


def _chosen(given: str | None, usual: str, available: list[str], what: str) -> str | None:
    if given:
        return match_name(given, available, what)
    return usual if usual in available else None


def _folder(options: dict[str, Any]) -> Path:
    """Only full runs of the simulator and the public studies replace the tables in results/."""
    own = [Path(file).name.split(".")[0].strip("*") or "study" for file in options["study"][:1]]
    out = options["out"] or RESULTS.joinpath(*own, *["quick"] * options["quick"])
    if (own or options["quick"]) and out.resolve() == RESULTS.resolve():
        raise jaxbass.InputError(f"{out} holds the project's full results; choose another --out.")
    return out


def _as_recorded(program: str, arguments: list[str]) -> str:
    """The command line, with placeholders for its folders, which change no result."""
    shown = [
        {"--out": "DIR", "--studies": "STUDIES"}.get(before, argument)
        for before, argument in zip(["", *arguments], arguments, strict=False)
    ]
    return f"{program} {shlex.join(shown)}".strip()
