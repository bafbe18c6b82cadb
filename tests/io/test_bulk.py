"""The fast path for long files gives what reading cell by cell gives."""

import numpy as np
import pandas as pd
import pytest

from jaxbass import InputError, read_table, simulate
from jaxbass.io import bulk

TABLE = simulate(runs=12, particles=50)[["run", "feed", "x1", "image", "area", "solidity"]].assign(
    jar=lambda table: (table.index // 50).map("{:03}".format),
    pixels=lambda table: (table.area * 9).astype(int),
)
CLEAN = TABLE.to_csv(index=False)
LATE = str(TABLE.area.iloc[-9])
FAST = {
    "clean": CLEAN,
    "decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "title, units, empty rows": "Results\n"
    + CLEAN.replace("\n", "\n,,,,µm²,,,px\n", 1).replace("\n", "\r\r\n"),
    "gaps": CLEAN.replace(LATE, "NA").replace("R11,solution,", "R11,,").replace("R11,solid,", "R11,,"),
    "summary rows": CLEAN + "Mean,,1.5,,2.5,0.5,,7\nSD,,1.5,,2.5,0.5,,7\n",
    "counter": TABLE.iloc[:, 4:].to_csv() + "Mean,2.5,0.5,,7\n",
}
SLOW = {
    "text": CLEAN.replace(LATE, "saturated"),
    "note": CLEAN + "End of report\n",
    "repeated header": CLEAN + CLEAN,
    "other mark": CLEAN.replace(LATE, '"2,5"'),
}


@pytest.mark.parametrize("case", [*FAST, *SLOW])
def test_both_paths_agree(tmp_path, monkeypatch, case):
    (path := tmp_path / "long.csv").write_bytes((FAST | SLOW)[case].encode())
    plain = read_table(path)
    monkeypatch.setattr(bulk, "START_BYTES", 2048)
    parts = bulk.long_text(path, lambda name: False)
    assert (parts is not None and "double" in map(str, parts[1].cells.schema.types)) == (case in FAST)
    fast = read_table(path)
    pd.testing.assert_frame_equal(fast, plain, check_exact=True)
    assert fast.attrs == plain.attrs
    np.testing.assert_array_equal(fast["solidity"][:600], TABLE["solidity"])


def test_a_late_fault_is_placed_on_its_line(tmp_path, monkeypatch):
    monkeypatch.setattr(bulk, "START_BYTES", 2048)
    (path := tmp_path / "long.csv").write_text(CLEAN.replace(LATE, "2,5"))
    with pytest.raises(InputError, match="line 593 has 9 cells"):
        read_table(path)
