import pytest

from jaxbass import InputError, Slurm


@pytest.mark.parametrize(
    ("time", "minutes"), [(45, 45), ("45", 45), ("2:30", 3), ("1:30:00", 90), ("1-2", 1560), ("1-0:30", 1470)]
)
def test_time_is_read_as_sbatch_reads_it(time, minutes):
    assert Slurm(time=time).minutes == Slurm(sbatch={"time": time}).minutes == minutes


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"time": "2h"}, "time must be minutes"),
        ({"jobs": 0}, "jobs must be a whole number"),
        ({"memory": "16G"}, "memory must be a number of GB"),
        ({"gpu": 1}, "Did you mean 'gpus'"),
        ("gpu", "must be a dict"),
        ({"sbatch": 5}, "sbatch must be a dict"),
        ({"sbatch": ["-q high"]}, "long name"),
        ({"sbatch": {"array": "0-9"}}, "--array cannot be set"),
        ({"sbatch": {"comment": "a\nb"}}, "one line of text"),
        ({"sbatch": {"nodelist": ["a", "b"]}}, "one line of text"),
        ({"partition": "a\nb"}, "one line of text"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        Slurm.of(settings)


@pytest.mark.parametrize(
    ("sbatch", "gone", "uses_gpu"),
    [
        ({"gres": "gpu:a100:1"}, "gpus-per-node", True),
        ({"gres": "scratch:10,gpu"}, "gpus-per-node", True),
        (["--gpus=h100:2"], "gpus-per-node", True),
        ({"mem_per_cpu": "2G"}, "mem", False),
        ({"cpus-per-gpu": 2, "gres": "gpu:0"}, "cpus-per-task", False),
        ({"exclusive": False}, "exclusive", False),
    ],
)
def test_an_sbatch_option_replaces_a_setting_that_it_would_clash_with(sbatch, gone, uses_gpu):
    assert gone not in Slurm(gpus=1, memory=8, sbatch=sbatch).options
    assert Slurm(sbatch=sbatch).uses_gpu == uses_gpu
