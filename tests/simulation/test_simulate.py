import numpy as np
import pytest

from jaxbass import InputError, Study, simulate
from jaxbass.simulation import truth as world

X = list(world.BOUNDS)
FEATURES = list(world.FEATURES)


def run_means(table):
    return np.log(table[FEATURES]).groupby(table.run).mean()


def test_the_default_is_at_the_scale_of_the_paper():
    table = simulate()
    runs = table.groupby("run")
    assert runs.feed.first().value_counts().to_dict() == {"solution": 52, "solid": 24}
    assert (runs.size().min(), runs.size().max()) == (81, 4643)
    assert (runs.image.nunique().min(), runs.image.nunique().max()) == (5, 176)
    assert Study(table, conditions=["feed", *X]).features == FEATURES
    assert table.area.skew() > 1
    assert table.area.corr(table.perimeter, method="spearman") > 0.6


def test_the_seed_fixes_everything():
    first, again, other = (simulate(seed, runs=5, particles=(3, 9)) for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.x1.equals(other.x1)


def test_options_change_only_their_own_part():
    plain = simulate(runs=20, particles=30)
    assert simulate(runs=20, particles=30, curves=True)[plain.columns].equals(plain)
    elsewhere = simulate(runs=20, particles=30, surfaces=5)
    assert elsewhere[X].equals(plain[X])
    assert (run_means(elsewhere) - run_means(plain)).area.std() > 0.1


def test_levels_are_balanced_and_include_the_bounds():
    counts = simulate(runs=20, particles=1, levels=5).x1.value_counts().sort_index()
    assert counts.to_dict() == dict.fromkeys([10, 20, 30, 40, 50], 4)


def test_strong_conditions_show_and_inert_ones_do_not():
    def design_and_means(seed):
        table = simulate(seed, runs=200, particles=60, surfaces=0)
        design = table.groupby("run")[X].first()
        return (design - design.mean()) / design.std(), run_means(table).assign(one=1)

    (design, means), (new_design, new_means) = design_and_means(0), design_and_means(1)
    error = (new_means.to_numpy() @ np.linalg.lstsq(means, design)[0] - new_design).std()
    assert error[["x1", "x2", "x4"]].max() < 0.7
    assert error[["x3", "x7", "x8"]].min() > 0.95


def test_run_effects_scale_from_zero():
    none, some, more = (run_means(simulate(runs=20, particles=10, run_effect=size)) for size in (0, 1, 3))
    assert (more - none).area.std() == pytest.approx(3 * (some - none).area.std(), rel=0.1)
    assert (some - none).area.std() > 0.05


def test_x3_shows_in_the_outline_only_once_rotation_is_ignored():
    table = simulate(runs=40, particles=100, curves=True)
    waves = np.fft.rfft(table.filter(like="outline_"))[:, 5]
    runs = table.assign(depth=np.log(np.abs(waves)), turned=waves.real).groupby("run")
    with_x3 = runs[["x3", "depth", "turned"]].mean().corr().x3
    assert with_x3.depth > 0.9
    assert abs(with_x3.turned) < 0.5


@pytest.mark.parametrize(
    "option",
    [{"runs": 2}, {"particles": 0}, {"particles": (9, 3)}, {"levels": 1}, {"run_effect": -1}, {"seed": -1}],
)
def test_bad_options_are_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        simulate(**option)


def test_a_study_past_the_limit_is_refused():
    with pytest.raises(InputError, match="rows; the limit is"):
        simulate(particles=10**9)
