"""A monitor's output grows in place. However the run ends, it is a file that opens, or none."""

import shutil

import pytest

import aecli as api
from tests.faults.test_interrupted_writes import start

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def arguments(commands):
    return ["monitor", *commands["acquire"][0][1:], "--threshold-db", "45"]


def ids(path):
    return api.read_table(path)["hit_id"].tolist()


@pytest.mark.parametrize("most_bytes", [1000, 100_000, 300_000])
def test_a_full_disk_leaves_the_first_hits_or_nothing(commands, arguments, tmp_path, most_bytes):
    process = start(arguments, output := tmp_path / "live.h5", most_bytes)
    process.join()
    assert process.exitcode == 1
    assert list(tmp_path.iterdir()) in ([], [output])
    if output.exists():
        assert (found := ids(output)) == ids(commands["extract"][1])[: len(found)]


def test_of_two_racing_monitors_one_writes_the_whole_file(commands, arguments, tmp_path):
    processes = [start(arguments, tmp_path / "live.h5") for _ in range(2)]
    for process in processes:
        process.join()
    assert 0 in [process.exitcode for process in processes]
    assert ids(tmp_path / "live.h5") == ids(commands["extract"][1])
    assert list(tmp_path.iterdir()) == [tmp_path / "live.h5"]


def test_a_cut_or_wrong_model_is_refused_before_anything_is_written(
    commands, arguments, aecli, tmp_path
):
    cut = shutil.copy(commands["train-svm"][1], tmp_path / "cut.h5")
    cut.write_bytes(cut.read_bytes()[:-500])
    for model, finding in ((cut, "is cut short"), (commands["extract"][1], "is a features file")):
        result = aecli(*arguments, "-o", tmp_path / "live.h5", "--model", model, code=1)
        assert f"{model}: {finding}" in result.err
    assert list(tmp_path.iterdir()) == [cut]
