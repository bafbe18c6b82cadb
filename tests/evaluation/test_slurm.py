import pytest

from jaxbass import InputError, Slurm


@pytest.mark.parametrize(
    ("time", "minutes"), [(45, 45), ("45", 45), ("2:30", 3), ("1:30:00", 90), ("1-2", 1560), ("1-0:30", 1470)]
)
def test_time_is_read_as_sbatch_reads_it(time, minutes):
    assert Slurm(time=time).minutes == minutes


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"time": "2h"}, "time must be minutes"),
        ({"jobs": 0}, "jobs must be a whole number"),
        ({"memory": "16G"}, "memory must be a number of GB"),
        ({"gpu": 1}, "Did you mean 'gpus'"),
        ("gpu", "must be a dict"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        Slurm.of(settings)
