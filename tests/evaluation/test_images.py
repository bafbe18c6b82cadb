import numpy as np
import pandas as pd
import pytest

from jaxbass import Study
from jaxbass.evaluation.checkpoint import Checkpoint
from jaxbass.evaluation.folds import Fold
from jaxbass.evaluation.plan import Plan, Task, held_out_samples
from jaxbass.evaluation.tables import FoldResult

ROWS = np.arange(8 * 12)
# A particle's area tells its image: the whole part is the image's number.
TABLE = pd.DataFrame({"run": ROWS // 12, "x": ROWS // 12, "image": ROWS % 3, "area": ROWS % 3 + ROWS / 100})


def plan_of(alter=None, **options):
    study = Study(TABLE, conditions=["x"], **options)
    return Plan(study, held_out_samples(study, alter), {"joint": {}}, [], [None], 0.9, 0)


def grouped_rightly(sample):
    return list(sample.images) == list(np.unique(sample.particles[:, 0] // 1, return_inverse=True)[1])


@pytest.mark.parametrize(
    "alter",
    [
        None,
        lambda rows: rows[rows["area"] > 1],
        lambda rows: rows[::-1],
        lambda rows: pd.DataFrame(rows.to_dict("list")),
    ],
)
def test_particles_keep_their_images_through_alter_and_cuts(alter):
    plan = plan_of(alter)
    assert all(grouped_rightly(plan.cut_down("3", plan.samples["3"], cut)) for cut in (None, 2, 5))


def test_rows_that_cannot_be_traced_have_no_images():
    assert plan_of(lambda rows: rows[rows["area"] > 1].reset_index(drop=True)).samples["3"].images is None


def test_a_checkpoint_tells_groupings_and_scales_apart(tmp_path):
    task = Task("joint", Fold(("0",), tuple("1234567")))
    list(Checkpoint(tmp_path, plan_of()).saving((task, FoldResult()) for _ in range(1)))
    assert Checkpoint(tmp_path, plan_of()).load([task])
    for options in ({"image": False}, {"log": ["x"]}):
        assert not Checkpoint(tmp_path, plan_of(**options)).load([task])
