"""A checked study: runs, their conditions, and their particles."""

import copy
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jaxbass.basics.errors import InputError
from jaxbass.basics.limits import enforce
from jaxbass.basics.names import Names, as_list, listing, match_name, natural_order, tidy
from jaxbass.io.cells import as_quantity, with_tidy_names
from jaxbass.io.values.quantities import Quantity
from jaxbass.study import describe
from jaxbass.study.design import RunRows, read_condition
from jaxbass.study.features import Curves, curve_columns, default_features, particles_by_run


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

    Attributes:
        design: a row a run, sorted by name, and a column a condition.
        particles: for each run of `design`, a finite float64 array [particle, feature].
        features: the columns of those arrays, with the points of curves and outlines last.
        conditions: the conditions' names, spelled as in the table.
        categorical: those of the conditions that have levels.
        units: the unit of each condition or feature that has one, such as 'days since 2024-03-01' for dates.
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
        _refuse_two_roles([self.run, *self.conditions, *asked])
        runs = RunRows.of(table, self.run)
        self._read_design(table, runs, as_list(categorical))
        self._read_particles(table, runs, asked, choose=features is None)
        numeric = [name for name in (*self.conditions, *self.features) if name not in self.categorical]
        units = stated_units | self.units
        self.units = {name: units[name] for name in numeric if name in units}
        # Runs are sorted by name, so that their order in a file changes no result.
        self._keep(sorted(runs.names, key=natural_order))

    def _read_design(self, table: pd.DataFrame, runs: RunRows, categorical: list[str]) -> None:
        declared = [match_name(name, self.conditions, "condition") for name in categorical]
        values = {}
        for name in self.conditions:
            values[name], quantity = read_condition(table[name], runs, name in declared)
            if quantity is not None:
                self._record(name, quantity)
        self.design = pd.DataFrame(values, index=pd.Index(runs.names, name=self.run))
        self.categorical = [name for name in self.conditions if values[name].dtype == object]

    def _read_particles(self, table: pd.DataFrame, runs: RunRows, asked: list[str], choose: bool) -> None:
        taken = {self.run, *self.conditions, *asked}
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
        self.particles, notes = particles_by_run(columns, runs)
        for name, quantity in quantities.items():
            self._record(name, quantity)
        self.remarks += notes

    def _record(self, name: str, quantity: Quantity) -> None:
        self.remarks += quantity.limit_notes(name)
        if quantity.unit:
            self.units[name] = quantity.unit

    @property
    def levels(self) -> dict[str, list[str]]:
        """Each categorical condition's levels, sorted by name.

        >>> import jaxbass
        >>> Study(jaxbass.simulate(runs=6, particles=5), conditions=["feed", "x1"]).levels
        {'feed': ['solid', 'solution']}
        """
        return {name: sorted(set(self.design[name]), key=natural_order) for name in self.categorical}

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
        """The cleaned table: run, conditions and features, a row a particle.

        >>> import jaxbass
        >>> Study(jaxbass.simulate(runs=6, particles=5), conditions=["x1"], features=["area"]).table.shape
        (30, 3)
        """
        rows = np.repeat(np.arange(len(self.design)), [len(run) for run in self.particles])
        measured = pd.DataFrame(np.concatenate(self.particles), columns=self.features)
        table = pd.concat([self.design.iloc[rows].reset_index(), measured], axis=1)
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
        names = [
            run if run in self.design.index else match_name(run, self.design.index, "run") for run in runs
        ]
        part = copy.copy(self)
        part._keep(names)
        return part

    def _keep(self, runs: list[str]) -> None:
        places = self.design.index.get_indexer(runs)
        self.design = self.design.iloc[places]
        self.particles = [self.particles[place] for place in places]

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
            f"Column {listing(map(repr, twice))} is named more than once. A column is the run, a condition "
            "or a feature, and only one of them."
        )
