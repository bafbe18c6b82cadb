import numpy as np
import pytest

from jaxbass import InputError, Study, simulate
from jaxbass.study.sample import FeatureGuide, read_sample

FEATURES = ["area", "solidity", "signed"]
TABLE = simulate(runs=30, particles=100).assign(signed=lambda table: np.log(table.contrast))
SAMPLE = TABLE[TABLE.run == "R01"]
VALUES = SAMPLE[FEATURES].to_numpy()


@pytest.fixture(scope="module")
def guide():
    study = Study(TABLE[TABLE.run > "R15"], conditions=["x1"], features=FEATURES)
    return FeatureGuide.of(study.particles, study.features)


def test_every_form_of_sample_gives_the_same_array(guide, tmp_path):
    SAMPLE[:40].to_csv(tmp_path / "a.csv")
    SAMPLE[40:].rename(columns=str.upper).to_csv(tmp_path / "b.csv", sep=";", decimal=",")
    files = [tmp_path, str(tmp_path / "*.csv"), [tmp_path / "b.csv", tmp_path / "a.csv"]]
    for sample in (SAMPLE, SAMPLE[FEATURES[::-1]], SAMPLE.to_dict("list"), VALUES, VALUES.tolist(), *files):
        np.testing.assert_array_equal(read_sample(sample, guide)[0].particles, VALUES)
    for particle in (SAMPLE.iloc[0], dict(SAMPLE.iloc[0]), VALUES[0]):
        np.testing.assert_array_equal(read_sample(particle, guide)[0].particles, VALUES[:1])


def test_with_one_feature_a_column_is_many_particles():
    guide = FeatureGuide.of([VALUES[:, :1]], ["area"])
    for sample in (SAMPLE.area, VALUES[:, 0]):
        np.testing.assert_array_equal(read_sample(sample, guide)[0].particles, VALUES[:, :1])


def test_bad_cells_are_counted_and_mixed_runs_refused(guide):
    table = TABLE[:101].assign(area=TABLE.area.where(TABLE.index != 100, np.inf))
    (particles, *_), notes = read_sample(table.drop(columns="run"), guide)
    np.testing.assert_array_equal(particles, VALUES)
    assert "1 of 101 particles left out" in notes[0]
    with pytest.raises(InputError, match="mixes runs R01, R02"):
        read_sample(table, guide)


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        (SAMPLE.drop(columns="solidity"), "lacks 1 feature of the study: 'solidity'"),
        (SAMPLE[:0], "no particles"),
        (SAMPLE.assign(area="large"), r"No particle .* area \(100\)"),
        (VALUES[:, :2], r"shape is \(100, 2\)"),
        (None, "must be a table"),
        (SAMPLE.assign(area=SAMPLE.area / 1e6), "other units than the study: 'area' is about"),
        (SAMPLE.assign(solidity=SAMPLE.solidity * 100), "other units than the study: 'solidity'"),
        (SAMPLE.assign(signed=SAMPLE.signed / 1000), "other units than the study: 'signed'"),
        (SAMPLE[:1].assign(area=SAMPLE.area * 1e6), "other units than the study: 'area'"),
    ],
)
def test_a_bad_sample_is_refused(guide, sample, message):
    with pytest.raises(InputError, match=message):
        read_sample(sample, guide)


def test_one_file_that_lacks_a_feature_is_named(guide, tmp_path):
    SAMPLE.to_csv(tmp_path / "a.csv")
    SAMPLE.drop(columns="area").to_csv(tmp_path / "b.csv")
    with pytest.raises(InputError, match=r"b\.csv lacks 1 feature"):
        read_sample(tmp_path, guide)


def test_ordinary_samples_are_not_taken_for_other_units(guide):
    for _, run in TABLE[TABLE.run <= "R15"].groupby("run"):
        sieved = run[FEATURES].sort_values("area")
        for sample in (sieved, sieved[:20], sieved[-20:], sieved[:1], sieved[-1:], sieved.assign(signed=0)):
            assert len(read_sample(sample, guide)[0].particles) == len(sample)
    assert len(read_sample(VALUES * 1e6, guide, check_units=False)[0].particles) == 100


def test_several_runs_are_refused_under_the_studys_name_for_them():
    guide = FeatureGuide.of([VALUES], FEATURES, run="jar")
    with pytest.raises(InputError, match=r"mixes runs R01, R02.*'Jar'"):
        read_sample(TABLE[:101].rename(columns={"run": "Jar"}), guide)


def test_a_sample_may_spell_numbers_as_a_study_does_but_not_in_other_units():
    guide = FeatureGuide.of([np.array([[2.0, -1.0], [9.0, 3.0]])], ["d", "s"], units={"d": "µm"})
    (particles, *_), notes = read_sample({"d": ["<2 um", "4,5 µm"], "s": ["(1.5)", "2-"]}, guide)
    assert particles.tolist() == [[2, -1.5], [4.5, -2]]
    assert "1 cell of column 'd' marked < or > kept at the limit" in notes[0]
    with pytest.raises(InputError, match="'d' is in mm, where µm is expected"):
        read_sample({"d": "3 mm", "s": 1}, guide)
