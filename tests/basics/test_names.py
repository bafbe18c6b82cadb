import pytest

from jaxbass import InputError
from jaxbass.basics.names import match_name, natural_order


@pytest.mark.parametrize("typed", ["Convex Area (µm²)", " convex  area (μm2) ", "CONVEX_AREA\u00a0(µm²)"])
def test_spellings_of_one_name_match(typed):
    assert match_name(typed, ["Area", "Convex Area (µm²)"], "feature") == "Convex Area (µm²)"


@pytest.mark.parametrize("level", [2, 2.0, "2", "2.0"])
def test_a_numbered_level_matches_as_a_number_or_as_text(level):
    assert match_name(level, ["1", "2", "20"], "level") == "2"


def test_case_decides_only_where_it_must():
    assert [match_name(name, ["T", "t"], "condition") for name in ("T", " t")] == ["T", "t"]
    with pytest.raises(InputError, match="could mean"):
        match_name("AB", ["Ab", "ab"], "condition")


def test_a_missing_name_gets_the_nearest():
    with pytest.raises(InputError, match=r"no condition 'presure'\. Did you mean 'pressure'"):
        match_name("presure", ["feed", "pressure"], "condition")


def test_runs_sort_as_people_count():
    assert sorted(["r10", "R2", "r1", "9"], key=natural_order) == ["9", "r1", "R2", "r10"]
