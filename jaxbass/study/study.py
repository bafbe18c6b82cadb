"""A checked study: runs, their conditions, and their particles."""

import copy
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from jaxbass.basics.errors import InputError
from jaxbass.basics.limits import enforce
from jaxbass.basics.names import Names, as_list, listing, match_name, natural_order, tidy
from jaxbass.io.cells import as_quantity, recorded, with_tidy_names
from jaxbass.io.values.quantities import Quantity
from jaxbass.study import describe
from jaxbass.study.conditions.order import level_order
from jaxbass.study.conditions.scales import is_log_spaced, log_offsets
from jaxbass.study.conditions.ties import Blank, Sum, constant_sums, find_blanks, unrecorded_runs
from jaxbass.study.conditions.weaknesses import weaknesses_of
from jaxbass.study.design import FEWEST_RUNS, RunRows, read_condition, refuse_constant
from jaxbass.study.features import Curves, curve_columns, default_features, particles_by_run, robust_centre
from jaxbass.study.images import image_codes, image_column, renumbered


class Study:
    """Runs made under known conditions, from a table with a row a particle.

    Args:
        table: the particles, each with its run's name and conditions.
        run: the column that names the runs.
        conditions: the columns to infer. Those that hold text are categorical. Cells such as 40 °C, dates
            and times are numbers.
        features: the columns to infer them from. By default, the measured numbers that vary within runs.
        categorical: conditions whose numbers are only labels.
        curves: profiles, as prefixes of numbered columns or as {name: its columns in order}.
        outlines: the same, for radii at equal angles, whose rotation and starting point mean nothing.
        log: the conditions that have a log scale. None decides from the design, and [] means none.
        ordered: {condition: its levels from least to most}. An ordered Categorical needs no entry.
        image: the column that groups a run's particles into images. By default it is one that is plainly
            named so, or else the file that a particle came from. False means no grouping.

    Attributes:
        design: a row a run, sorted by name, and a column a condition; NaN where one does not apply.
        particles: for each run of `design`, a finite float64 array [particle, feature].
        run_centres: [run, feature]: each run's means, with its most extreme particles pulled in.
        images: for each run, each particle's image as a number from 0; None if there is no grouping.
        features: the columns of those arrays, with the points of curves and outlines last.
        conditions: the conditions' names, spelled as in the table.
        categorical: those of the conditions that have levels.
        ordered: the order of the levels, for those that have one.
        blanks: for each condition that does not apply at some levels of another, those levels.
        units: the unit of each condition or feature that has one, such as 'days since 2024-03-01' for dates.
        stated_log: the conditions named in `log`, or None if the design decides.
        left_out: why each unused column was left out.

    Raises:
        InputError: if the table is no usable study. The message names the column, the run and the cause.

    >>> import jaxbass
    >>> Study(jaxbass.simulate(runs=20, particles=10), conditions=["feed", "x1"], features=["area"])
    <Study: 20 runs, 200 particles (10 a run), 2 conditions, 1 feature>
    """

    def __init__(
        self,
        table: pd.DataFrame,
        run: str = "run",
        conditions: Sequence[str] = (),
        features: Sequence[str] | None = None,
        categorical: Sequence[str] | None = None,
        curves: Curves = None,
        outlines: Curves = None,
        log: str | Sequence[str] | None = None,
        ordered: Mapping[str, Sequence[str]] | None = None,
        image: str | Literal[False] | None = None,
    ) -> None:
        if not isinstance(table, pd.DataFrame):
            raise InputError(
                f"Study takes a DataFrame, not a {type(table).__name__}; read_study reads files."
            )
        enforce("conditions", len(as_list(conditions)), "The study")
        self.sources: list[Path] = []
        self.remarks: list[str] = list(table.attrs.get("notes", []))
        stated_units = {tidy(name): unit for name, unit in table.attrs.get("units", {}).items()}
        self.units: dict[str, str] = {}
        table = with_tidy_names(_with_run_as_column(table, run), "The table")
        columns = Names(table.columns)
        self.run = columns.match(run, "run column")
        self.conditions = [columns.match(name, "condition column") for name in as_list(conditions)]
        if not self.conditions:
            raise InputError(f"Name at least one condition. The columns are: {listing(table.columns, 15)}.")
        self.curves = curve_columns(curves, list(table.columns))
        self.outlines = curve_columns(outlines, list(table.columns))
        points = [point for curve in (*self.curves.values(), *self.outlines.values()) for point in curve]
        asked = [columns.match(name, "feature column") for name in as_list(features)]
        asked = [name for name in asked if name not in points] + points
        self.image = columns.match(image, "image column") if image else None
        _refuse_two_roles([self.run, *self.conditions, *asked, *as_list(self.image)])
        runs = RunRows.of(table, self.run)
        self._read_design(table, runs, as_list(categorical), ordered or {})
        complete = self._read_particles(table, runs, asked, choose=features is None)
        self.run_centres = np.array([robust_centre(run) for run in self.particles])
        self.images = None if image is False else self._read_images(table, runs, complete)
        numeric = [name for name in (*self.conditions, *self.features) if name not in self.categorical]
        units = stated_units | self.units
        self.units = {name: units[name] for name in numeric if name in units}
        # Runs are sorted by name, so that their order in a file changes no result.
        self._keep(sorted(self._recorded_runs(), key=natural_order))
        for _, column in self.design.drop(columns=self.categorical).items():
            refuse_constant(column)
        self.stated_log = None if log is None else self._checked_log(as_list(log))

    def _read_design(
        self, table: pd.DataFrame, runs: RunRows, categorical: list[str], ordered: Mapping[str, Sequence[str]]
    ) -> None:
        if not isinstance(ordered, Mapping):
            raise InputError("ordered must map each condition to its levels, as {'grade': ['B', 'A', 'AA']}.")
        orders = {match_name(name, self.conditions, "condition"): order for name, order in ordered.items()}
        declared = [*orders, *(match_name(name, self.conditions, "condition") for name in categorical)]
        values = {}
        for name in self.conditions:
            values[name], quantity = read_condition(table[name], runs, name in declared)
            if quantity is not None:
                self._record(name, quantity)
        self.design = pd.DataFrame(values, index=pd.Index(runs.names, name=self.run))
        self.categorical = [name for name in self.conditions if values[name].dtype == object]
        self.ordered: dict[str, list[str]] = {}
        for name, levels in self.levels.items():
            if order := level_order(table[name], levels, orders.get(name)):
                self.ordered[name] = order
        self.blanks: dict[str, Blank] = find_blanks(self.design, self.categorical)

    def _recorded_runs(self) -> list[str]:
        """The runs that have a value for every condition that applies to them."""
        unrecorded = unrecorded_runs(self.design, self.blanks)
        notes = [
            f"Left out for having no value of {name}: {listing(runs)}." for name, runs in unrecorded.items()
        ]
        self.remarks += notes
        kept = list(self.design.index.difference([run for runs in unrecorded.values() for run in runs]))
        if len(kept) < FEWEST_RUNS:
            raise InputError(" ".join([f"Too few runs: a study needs at least {FEWEST_RUNS}.", *notes]))
        return kept

    def _checked_log(self, names: list[str]) -> list[str]:
        names = [match_name(name, self.conditions, "condition") for name in names]
        if labels := [name for name in names if name in self.categorical]:
            raise InputError(f"{listing(labels)} is categorical, so it cannot have a log scale.")
        return list(log_offsets(self.design, names))

    def _read_images(
        self, table: pd.DataFrame, runs: RunRows, complete: np.ndarray
    ) -> list[np.ndarray] | None:
        if self.image is None:
            self.image = image_column(table, self.left_out, pd.factorize(table[self.run])[0])
        if (codes := image_codes(table, self.image)) is None:
            return None
        self.left_out.pop(self.image or "", None)
        ends = np.cumsum(runs.count(complete))[:-1]
        images = [renumbered(run) for run in np.split(codes[runs.rows][complete], ends)]
        return images if any(run.any() for run in images) else None

    def _read_particles(
        self, table: pd.DataFrame, runs: RunRows, asked: list[str], choose: bool
    ) -> np.ndarray:
        """Returns which of the runs' rows were kept."""
        taken = {self.run, *self.conditions, *asked, self.image}
        others = [name for name in table.columns if name not in taken]
        quantities: dict[str, Quantity] = {}
        self.left_out = dict.fromkeys(others, "not asked for")
        if choose:
            quantities, self.left_out = default_features(table, others, runs)
        quantities |= {name: as_quantity(table[name]).checked(f"Feature {name!r}") for name in asked}
        columns = {name: quantity.values[runs.rows] for name, quantity in quantities.items()}
        if not columns:
            reasons = "; ".join(describe.left_out_groups(self.left_out, 8)) or "there are no other columns"
            raise InputError(f"The study has no features. Name them, if any of these will do: {reasons}.")
        if unread := [name for name in asked if np.isnan(columns[name]).all()]:
            raise InputError(
                f"A feature must hold numbers, and there are none in {listing(map(repr, unread))}."
            )
        self.features = list(columns)
        self.particles, complete, notes = particles_by_run(columns, runs)
        for name, quantity in quantities.items():
            self._record(name, quantity)
        self.remarks += notes
        return complete

    def _record(self, name: str, quantity: Quantity) -> None:
        self.remarks += quantity.limit_notes(name)
        if quantity.unit:
            self.units[name] = quantity.unit

    @property
    def levels(self) -> dict[str, list[str]]:
        """Each categorical condition's levels: in their order if they have one, and else by name.

        >>> import jaxbass
        >>> Study(jaxbass.simulate(runs=6, particles=5), conditions=["feed", "x1"]).levels
        {'feed': ['solid', 'solution']}
        """
        seen = {name: set(recorded(self.design[name])) for name in self.categorical}
        return {
            name: [
                level
                for level in self.ordered.get(name, sorted(levels, key=natural_order))
                if level in levels
            ]
            for name, levels in seen.items()
        }

    @property
    def numbers(self) -> dict[str, np.ndarray]:
        """Each numeric condition's column of `design`, as an array.

        >>> table = pd.DataFrame({"run": range(3), "heat": [20, 50, 90], "area": [2, 4, 5.5]})
        >>> Study(table, conditions=["heat"]).numbers
        {'heat': array([20., 50., 90.])}
        """
        columns = zip(self.conditions, self.design.to_numpy().T, strict=True)
        return {name: values.astype(float) for name, values in columns if name not in self.categorical}

    @property
    def log(self) -> dict[str, float]:
        """The conditions on a log scale, log10(value + offset), each with its offset: 0 unless a run has 0.

        Unless they were named, this study's own runs decide, so a subset learns nothing from the others.

        >>> table = pd.DataFrame({"run": range(6), "dose": 10.0 ** np.arange(6), "area": np.sqrt(range(6))})
        >>> Study(table, conditions=["dose"]).log
        {'dose': 0.0}
        """
        if self.stated_log is not None:
            return log_offsets(self.design, [name for name in self.numbers if name in self.stated_log])
        spaced = [name for name, values in self.numbers.items() if is_log_spaced(values)]
        parts = {name for each in self.sums for name in each.parts} if spaced else set()
        return log_offsets(self.design, [name for name in spaced if name not in parts])

    @property
    def sums(self) -> list[Sum]:
        """The conditions that add up to one total in every run, up to rounding. Every draw keeps that sum.

        >>> table = pd.DataFrame({"run": range(3), "a": [20, 50, 90], "b": [80, 50, 10], "area": [2, 4, 5.5]})
        >>> Study(table, conditions=["a", "b"]).sums
        [Sum(parts=['a', 'b'], total=100.0)]
        """
        return constant_sums(
            {name: each for name, each in self.numbers.items() if name not in (self.stated_log or [])}
        )

    @property
    def weaknesses(self) -> list[str]:
        """What the design cannot teach, in sentences.

        >>> table = pd.DataFrame({"run": range(6), "heat": [20, 80] * 3, "area": [2, 4, 5, 7, 8, 9.5]})
        >>> Study(table, conditions=["heat"]).weaknesses
        ['No run has heat between 20 and 80, so its effect there is a guess.']
        """
        return weaknesses_of(self.design, self.log, self.sums)

    @property
    def notes(self) -> list[str]:
        """Everything that was left out or kept at a limit, in sentences.

        >>> import jaxbass
        >>> table = jaxbass.simulate(runs=6, particles=5)[["run", "x1", "area"]]
        >>> Study(table.assign(operator="AB"), conditions=["x1"]).notes
        ['Columns left out: operator (not numeric).']
        """
        groups = describe.left_out_groups(self.left_out, 8)
        return ([f"Columns left out: {'; '.join(groups)}."] if groups else []) + self.remarks

    @property
    def table(self) -> pd.DataFrame:
        """The cleaned table: run, conditions, features and any column of images, a row a particle.

        >>> import jaxbass
        >>> Study(jaxbass.simulate(runs=6, particles=5), conditions=["x1"], features=["area"]).table.shape
        (30, 3)
        """
        rows = np.repeat(np.arange(len(self.design)), [len(run) for run in self.particles])
        measured = pd.DataFrame(np.concatenate(self.particles), columns=self.features)
        table = pd.concat([self.design.iloc[rows].reset_index(), measured], axis=1)
        if self.images is not None and self.image:
            table = table.assign(**{self.image: np.concatenate(self.images) + 1})
        table.attrs["units"] = dict(self.units)
        return table

    def subset(self, runs: Iterable[str]) -> "Study":
        """The same study with only the named runs, which shares this one's arrays.

        Args:
            runs: the names of the runs to keep, in the order that they should have.

        >>> import jaxbass
        >>> study = Study(jaxbass.simulate(runs=6, particles=5), conditions=["x1"])
        >>> list(study.subset(["R05", "R02"]).design.index)
        ['R05', 'R02']
        """
        part = copy.copy(self)
        part._keep(runs)
        return part

    def _keep(self, runs: Iterable[str]) -> None:
        place = {run: i for i, run in enumerate(self.design.index.to_numpy())}
        places = [place[run if run in place else match_name(run, place, "run")] for run in runs]
        self.design, self.run_centres = self.design.take(places), self.run_centres[places]
        self.particles = [self.particles[place] for place in places]
        self.images = None if self.images is None else [self.images[place] for place in places]

    def varying(self, least: int = 2) -> "Study":
        """The same study without the conditions that its runs hold constant or leave blank.

        Args:
            least: how many different values a condition needs.

        >>> import jaxbass
        >>> study = Study(jaxbass.simulate(runs=8, particles=5), conditions=["feed", "x1"])
        >>> study.subset(study.design.index[study.design["feed"] == "solid"]).varying().conditions
        ['x1']
        """
        part = copy.copy(self)
        varies = [len(set(values[pd.notna(values)])) >= least for values in self.design.to_numpy().T]
        part.design = self.design if all(varies) else self.design.loc[:, varies]
        part.conditions = list(part.design.columns)
        part.categorical = [name for name in self.categorical if name in part.conditions]
        return part

    def describe(self, brief: bool = False) -> str:
        """What was understood: runs, particles, conditions, features, units, and what was left out and why.

        Args:
            brief: give only the size, the features and the notes.

        Returns:
            The text that `jaxbass inspect` prints.

        >>> import jaxbass
        >>> table = jaxbass.simulate(runs=6, particles=5)[["run", "x1", "area"]]
        >>> print(Study(table, conditions=["x1"]).describe(brief=True))
        6 runs, 30 particles (5 a run), 1 condition, 1 feature
        Features: area
        """
        return describe.brief_account(self) if brief else describe.full_account(self)

    def __repr__(self) -> str:
        return f"<Study: {describe.headline(self)}>"


def _with_run_as_column(table: pd.DataFrame, run: str) -> pd.DataFrame:
    indexed = Names(filter(None, table.index.names)).find(run) and not Names(table.columns).find(run)
    return table.reset_index() if indexed else table


def _refuse_two_roles(names: list[str]) -> None:
    if twice := [name for name, uses in Counter(names).items() if uses > 1]:
        raise InputError(
            f"Column {listing(map(repr, twice))} is named more than once. A column is the run, the image, a "
            "condition or a feature, and only one of them."
        )
