import numpy as np
import pandas as pd
import pytest

from jaxbass import InputError, Study, read_study, simulate
from jaxbass.io.locate import list_files

CONDITIONS, FEATURES = ["feed", "x1"], ["area", "solidity"]
TABLE = simulate(runs=5, particles=8)[["run", *CONDITIONS, *FEATURES]].assign(
    image=np.tile(np.repeat([1, 2], 4), 5)
)
NUMBERS = ["1", "2", "3", "10", "11"]


def lay_out(folder, pattern, names=None, in_sheet=None, columns=FEATURES):
    """Write the particle files and a design sheet; return the sheet's path."""
    runs = list(TABLE.run.unique())
    table = TABLE.assign(run=TABLE.run.map(dict(zip(runs, names or runs, strict=True))))
    paths = [
        folder / pattern.format(run=run, image=image)
        for run, image in zip(table.run, table.image, strict=True)
    ]
    for path, rows in table.groupby(pd.Series(paths)):
        path.parent.mkdir(parents=True, exist_ok=True)
        rows[columns].to_csv(path, index=False)
    sheet = table.drop_duplicates("run")[["run", *CONDITIONS]]
    sheet.assign(run=in_sheet or sheet.run)[::-1].to_csv(folder / "design.csv", index=False)
    return folder / "design.csv"


def assert_whole(study):
    columns = [*CONDITIONS, *FEATURES]
    expected = Study(TABLE, conditions=CONDITIONS).table[columns]
    assert study.table.iloc[:, 1:].set_axis(columns, axis=1).to_dict("list") == expected.to_dict("list")


@pytest.mark.parametrize(
    ("pattern", "names", "in_sheet"),
    [
        ("{run}.csv", None, None),
        ("{run}.csv.gz", None, ["r01 ", "r02", "R03.csv", "r04", "r05"]),
        ("{run}/image_{image}.csv", None, None),
        ("exports/{run}/tables/results.txt", None, None),
        ("Results of {run}_img{image}.csv", None, None),
        ("{run}/{image}.csv", NUMBERS, None),
        ("run{run}_img{image}.csv", NUMBERS, None),
        ("img_{image}-run_{run}.csv", NUMBERS, None),
        ("{run}.csv", ["001", "002", "003", "010", "011"], NUMBERS),
        ("{run}_{image}.csv", ["1", "1.1", "1.5", "2", "2b"], None),
        ("{run}_{image}.csv", ["A", "A_hot", "A_hot_wet", "B", "B_hot"], None),
    ],
)
def test_files_join_the_sheet_by_name(tmp_path, pattern, names, in_sheet):
    design = lay_out(tmp_path, pattern, names, in_sheet)
    study = read_study(tmp_path, design=design, conditions=CONDITIONS)
    assert_whole(study)
    assert study.sources == [design, *list_files(tmp_path, without=design)]


def test_files_join_the_sheet_by_a_run_column(tmp_path):
    design = lay_out(tmp_path, "part{image}.csv", columns=["run", "x1", *FEATURES])
    assert_whole(read_study(str(tmp_path / "part*.csv"), design=design, conditions=CONDITIONS))

    sheet = pd.read_csv(design)
    assert_whole(read_study(tmp_path / "part?.csv", design=sheet.drop(columns="x1"), conditions=CONDITIONS))
    with pytest.raises(InputError, match="gives 'x1' as 5 for run R01, but that run's particles have"):
        read_study(tmp_path / "part?.csv", design=sheet.assign(x1=sheet.index + 1), conditions=CONDITIONS)
    with pytest.raises(InputError, match="in the particle files but not in the sheet: R05"):
        read_study(tmp_path / "part?.csv", design=sheet[1:], conditions=CONDITIONS)


def test_files_that_hold_their_conditions_need_no_sheet(tmp_path):
    lay_out(tmp_path, "{run}.csv", columns=[*CONDITIONS, *FEATURES]).unlink()
    assert_whole(read_study(tmp_path, conditions=CONDITIONS))


def test_a_messy_folder_reads_as_the_clean_one(tmp_path):
    design = lay_out(tmp_path, "{run}/{image}.csv")
    pd.read_csv(design).rename(columns=str.upper).assign(notes="ok").to_excel(
        tmp_path / "sheet.xlsx", index=False
    )
    design.unlink()
    rows = pd.read_csv(path := tmp_path / "R03/1.csv")[FEATURES[::-1]].rename(columns=" {}".format)
    rows.rename(columns=str.title).to_csv(path, sep=";", decimal=",", encoding="utf-16", index=False)
    for litter in ("README.txt", "R01/.hidden.csv", "~$sheet.xlsx", "R01/1.tif"):
        (tmp_path / litter).write_text("not a table")
    (tmp_path / "R02/3.csv").write_text("area,solidity\n")
    study = read_study(tmp_path, design=tmp_path / "sheet.xlsx", conditions=CONDITIONS)
    assert_whole(study)
    assert "No particles in" in study.describe(brief=True)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("R03.csv", None, "Runs in the sheet with no particles: R03"),
        ("R03.csv", "area,solidity\n", "Runs in the sheet with no particles: R03"),
        ("R09.csv", "area,solidity\n1,2\n", r"Files that match no run: \S*R09.csv"),
        ("R03_old.csv", "area,solidity\n1,2\n", r"Files that match no run: \S*R03_old.csv"),
        ("R03.txt", "area,solidity\n1,2\n", "one table saved twice"),
        (
            "design.csv",
            "run,feed,x2\nR01,a,1\nR02,b,2\nR03,a,3\n",
            "design.csv: There is no condition column 'x1'",
        ),
        (
            "design.csv",
            "run,feed,x1\nR01,a,1\nR02,b,2\nR03,a,3\nR03,a,4\n",
            "design.csv: .*varies within run R03",
        ),
        (
            "design.csv",
            "run,feed,x1\nR01,a,1\nR02,b,2\nR03,a,3 C\nR04,a,4\nR05,a,4\n",
            "run R03.*line 4: '3 C'",
        ),
    ],
)
def test_what_does_not_match_is_named(tmp_path, file, content, message):
    design = lay_out(tmp_path, "{run}.csv")
    (tmp_path / file).unlink() if content is None else (tmp_path / file).write_text(content)
    with pytest.raises(InputError, match=message):
        read_study(tmp_path, design=design, conditions=CONDITIONS)


def test_an_image_number_is_never_taken_for_a_run(tmp_path):
    design = lay_out(tmp_path, "{run}/{image}.csv", NUMBERS)
    (tmp_path / "11").rename(tmp_path / "12")
    with pytest.raises(InputError, match=r"no particles: 11\. Files that match no run: \S*12"):
        read_study(tmp_path, design=design, conditions=CONDITIONS)

    (tmp_path / "12").rename(tmp_path / "11")
    for image in NUMBERS[2:]:
        (tmp_path / f"1/{image}.csv").write_text("area,solidity\n1,2\n")
    with pytest.raises(InputError, match="could belong to run"):
        read_study(tmp_path, design=design, conditions=CONDITIONS)


def test_files_in_different_units_are_refused(tmp_path):
    design = lay_out(tmp_path, "{run}.csv")
    for run, unit in (("R01", "um2"), ("R02", "µm²"), ("R04", "mm2")):
        (tmp_path / f"{run}.csv").write_text(f"area,solidity\n{unit},-\n1,2\n", encoding="utf-8")
    with pytest.raises(InputError, match=r"'area' is in um2 in \S*R01.csv, but in mm2 in \S*R04.csv"):
        read_study(tmp_path, design=design, conditions=CONDITIONS)


def test_files_are_listed_once_and_in_order(tmp_path):
    (folder := tmp_path / "set [a]").mkdir()
    for name in ("r10.csv", "r2.CSV"):
        (folder / name).touch()
    assert [path.name for path in list_files([folder / "r10.csv", folder])] == ["r2.CSV", "r10.csv"]
    for source, message in (
        (tmp_path / "*.xlsx", "No file matches"),
        (tmp_path / "r3.csv", "does not exist"),
    ):
        with pytest.raises(InputError, match=message):
            list_files(source)


@pytest.mark.parametrize(
    ("cells", "values"),
    [(["0", "5 mM", "10 mM"], [0, 5, 10]), (["1a", "1d", "2 red"], ["1a", "1d", "2 red"])],
)
def test_a_condition_in_each_runs_file_is_read_over_all_of_them(tmp_path, cells, values):
    for run, cell in zip("ABC", cells, strict=True):
        (tmp_path / f"{run}.csv").write_text(f"c,area\n{cell},1.5\n{cell},2.25\n")
    assert read_study(tmp_path, conditions=["c"]).design["c"].tolist() == values


def test_percentages_in_one_file_and_plain_numbers_in_another_are_refused(tmp_path):
    design = lay_out(tmp_path, "{run}.csv")
    (tmp_path / "R02.csv").write_text("area,solidity\n5%,0.5\n6%,0.4\n")
    with pytest.raises(InputError, match=r"'area' mixes units: it has % signs in \S*R02.csv"):
        read_study(tmp_path, design=design, conditions=CONDITIONS)


@pytest.mark.parametrize(
    "pattern", ["{run}_Statistics/{run}_{feature}.csv", "{feature}_{run}.csv", "{run}/table{place}.csv"]
)
def test_one_file_a_feature_is_joined_on_its_id(tmp_path, pattern):
    design = lay_out(tmp_path, "unused.csv")
    for run, rows in TABLE.groupby("run"):
        for place, (feature, unit) in enumerate(zip(FEATURES, ["um^2", ""], strict=True)):
            path = tmp_path / "exports" / pattern.format(run=run, feature=feature.title(), place=place)
            path.parent.mkdir(parents=True, exist_ok=True)
            table = rows[[feature]].assign(Unit=unit, Category="Surface", Time=1, ID=np.arange(8) * 3)
            path.write_text(f"\n{feature}\n ==== \n" + table[:: 1 - 2 * place].to_csv(index=False))
    study = read_study(tmp_path / "exports", design=design, conditions=CONDITIONS)
    assert_whole(study)
    assert study.units == {"area": "um^2"}


def test_feature_files_keep_channels_apart_and_pass_over_totals_and_tracks(tmp_path):
    for run in "ABC":
        files = {
            "Area": "Area\n==\nValue,Unit,Time,ID\n1.5,um^2,1,0\n2.5,um^2,1,1\n4.5,um^2,1,2",
            "Intensity_Mean_Ch=1": "Intensity Mean,Unit,Channel,ID\n9.5,,1,1\n7.5,,1,0\n8.5,,1,2",
            "Intensity_Mean_Ch=2": "Intensity Mean,Unit,Channel,ID\n0.5,,2,0\n3.5,,2,1\n6.5,,2,2",
            "Position": "Position X,Position Y,Unit,ID\n1.5,2.5,um,0\n3.5,1.5,um,1\n0.5,0.5,um,2",
            "Track_Length": "Track Length,Unit,ID\n5.5,um,1000000000",
            "Overall": "Variable,Value,Unit,Time,ID\nTotal Number of Surfaces,3,,,",
        }
        for name, text in files.items():
            (tmp_path / f"{run}_{name}.csv").write_text(text)
    design = pd.DataFrame({"run": list("ABC"), "x": [1, 2, 3]})
    study = read_study(tmp_path, design=design, conditions=["x"])
    assert study.features == ["Area", "Intensity Mean Ch=1", "Intensity Mean Ch=2"]
    assert study.particles[0].tolist() == [[1.5, 7.5, 0.5], [2.5, 9.5, 3.5], [4.5, 8.5, 6.5]]


def test_files_of_different_particles_with_the_same_ids_are_not_joined(tmp_path):
    design = lay_out(tmp_path, "{run}/area_{image}.csv")
    for path in tmp_path.glob("*/*.csv"):
        pd.read_csv(path, dtype=str).to_csv(path, index_label="ID")
    assert_whole(read_study(tmp_path, design=design, conditions=CONDITIONS))
