"""Joining exports that put each feature in a file of its own, as Imaris does, on the particles' IDs."""

import re
from collections import Counter, defaultdict
from functools import reduce
from pathlib import Path

import pandas as pd

from jaxbass.basics.errors import InputError
from jaxbass.basics.names import folded, listing
from jaxbass.io.locate import stem

Tables = dict[Path, pd.DataFrame]

_ID = re.compile("((particle|object|cell|spot|surface|roi)[ _]?)?id|object[ _]?number|label")
_CHANNEL = re.compile("[_ ]?([A-Za-z]+=[0-9]+)")  # as in R1_Intensity_Mean_Ch=2.csv


def join_feature_files(tables: Tables) -> Tables:
    """The tables, with each set of feature files as one table, under a name such as R1_*.csv."""
    sets: dict[Path, Tables] = defaultdict(dict)
    for file, table in tables.items():
        if _id_column(table):
            pattern, named = _by_feature(file, table)
            sets[pattern][file] = named
    sets = {pattern: parts for pattern, parts in sets.items() if _hold_different_features(parts)}
    patterns = {file: pattern for pattern, parts in sets.items() for file in parts}
    folders = {pattern.parent for pattern in sets}
    joined: Tables = {}
    for file, table in tables.items():
        if file in patterns and patterns[file] not in joined:
            joined[patterns[file]] = _joined(sets[patterns[file]])
        elif file not in patterns and not (file.parent in folders and _holds_totals(table)):
            joined[file] = table
    return joined


def _id_column(table: pd.DataFrame) -> str | None:
    names = [name for name in table.columns if _ID.fullmatch(folded(name))]
    return None if _holds_totals(table) else min(names, key=len, default=None)


def _holds_totals(table: pd.DataFrame) -> bool:
    """Whether this is the table of totals that Imaris saves beside the features."""
    return list(table.columns[:2]) == ["Variable", "Value"]


def _by_feature(file: Path, table: pd.DataFrame) -> tuple[Path, pd.DataFrame]:
    """The file's path with * for the feature in its name, and its table with the channel in that feature."""
    name, channel = _CHANNEL.sub("", stem(file.name)), _CHANNEL.findall(file.name)
    ending = file.name[len(stem(file.name)) :]
    for column in _measured(table)[:3]:
        # The file of Position X, Y and Z is called Position, and a unit in brackets may be left off.
        whole = re.sub(" [XYZABC]$", "", column)
        for spelling in (whole, re.sub(r"\s*[(\[].*", "", whole)):
            words = r"[\W_]*".join(re.findall(r"[^\W_]+", spelling))
            found = list(re.finditer(rf"(?i)(?<![^\W_]){words}\)?(?![^\W_])", name)) if words else []
            if found:
                pattern = f"{name[: found[-1].start()]}*{name[found[-1].end() :]}{ending}"
                own = {each: " ".join([each, *channel]) for each in table.columns if each.startswith(whole)}
                return file.with_name(pattern), table.rename(columns=own)
    return file.with_name(f"*{ending}"), table


def _measured(table: pd.DataFrame) -> list[str]:
    return [
        name for name, dtype in table.dtypes.items() if dtype.kind in "fi" and not _ID.fullmatch(folded(name))
    ]


def _hold_different_features(parts: Tables) -> bool:
    """Whether every file has numbers that no other has. Otherwise they hold different particles."""
    uses = Counter(folded(name) for table in parts.values() for name in table.columns)
    return len(parts) > 1 and all(
        any(uses[folded(name)] == 1 for name in _measured(table)) for table in parts.values()
    )


def _joined(parts: Tables) -> pd.DataFrame:
    notes = [note for table in parts.values() for note in table.attrs["notes"]]
    units = {name: unit for table in parts.values() for name, unit in _units(table).items()}
    parts = {file: table.rename(columns={_id_column(table): "ID"}) for file, table in parts.items()}
    fullest = max(parts.values(), key=len)
    # Imaris saves the statistics of tracks, which have IDs of their own, beside those of particles.
    if others := [file for file, table in parts.items() if not table["ID"].isin(fullest["ID"]).any()]:
        notes.append(f"Left out, as they share no ID with the files beside them: {listing(others, 4)}.")
    parts = {file: table for file, table in parts.items() if file not in others or table is fullest}
    keys = _keys(parts)

    def join(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
        new = [name for name in right.columns if name not in left.columns]
        return left.merge(right[[*keys, *new]], on=keys, how="outer")

    table = reduce(join, parts.values()).drop(columns="Unit", errors="ignore")
    table.attrs = {**fullest.attrs, "notes": notes, "units": units}
    return table


def _keys(parts: Tables) -> list[str]:
    """The columns that tell particles apart: the ID and, where IDs repeat, all that the files share."""
    tables = list(parts.values())
    shared = [name for name in tables[0].columns if name != "Unit" and all(name in table for table in tables)]
    for keys in (["ID"], shared):
        if not (repeats := [file for file, table in parts.items() if table.duplicated(keys).any()]):
            return keys
    raise InputError(
        f"{repeats[0]} has an ID in several rows, so it cannot be joined to the files beside it."
    )


def _units(table: pd.DataFrame) -> dict[str, str]:
    """The table's units, with that of a column called Unit for the features before it."""
    if "Unit" not in table or table["Unit"].nunique() != 1:
        return table.attrs["units"]
    features = _measured(table.loc[:, :"Unit"])  # type: ignore[misc]
    return table.attrs["units"] | dict.fromkeys(features, str(table["Unit"].dropna().iloc[0]))
