"""A flag that cannot be honoured is refused, and one whose wish is met is accepted.

The other commands are tested beside their steps.
"""

import numpy as np
import pytest

from aecli import read_table
from aecli.cli.app import run
from aecli.records.signals import Waveforms
from tests.builders import hits_file
from tests.studies import feature_files


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("idle")
    features = feature_files(folder / "features", classes="ab", specimens=3, hits=12)
    training = ["train-svm", *map(str, features), "--target", "rock", "--c", "1", "--gamma", "1"]
    assert run([*training, "-o", str(folder / "svm.h5")]) == 0
    return folder


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        ("select features/*.h5 --target rock", "--components 2"),
        ("select features/*.h5 --target rock --method pca", "--mean-gap 0.2"),
        ("select features/*.h5 --target rock --tune", "--beta-limit 0.1"),
        ("select features/*.h5 --target rock --keep 2", "--beta-limit 0.1"),
        ("train-svm features/*.h5 --target rock --split none", "--test-share 0.5"),
        ("train-mlp features/*.h5 --target rock", "--fold-networks 8"),
        ("train-mlp features/*.h5 --target rock --test-specimens a0,b0", "--test-share 0.5"),
        ("evaluate svm.h5 features/*.h5", "--hold-s 3"),
        ("evaluate svm.h5 features/*.h5", "--noise-sweep-db 3"),
        ("predict svm.h5 features/*.h5", "--device cuda"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(aecli, study, monkeypatch, command, flag):
    monkeypatch.chdir(study)
    refusal = aecli(*command.split(), *flag.split(), "-o", "out.h5", code=2).err
    assert f"{flag.split()[0]} does nothing" in refusal
    assert not (study / "out.h5").exists()


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("predict svm.h5 features/a0.h5", "--device cpu"),
        ("evaluate svm.h5 features/*.h5 --no-forest --no-importance", "--no-tsne --hold-s 0"),
        ("acquire hits.csv", "--join time"),
        ("acquire hits.csv", "--run 1 --test-pulses --gain-db 0"),
        ("acquire hits.csv", "--one-clock"),
        ("cluster features/*.h5 --clusters 2", "--max-clusters 4"),
    ],
)
def test_a_flag_whose_wish_is_met_changes_nothing(aecli, study, monkeypatch, command, flags):
    monkeypatch.chdir(study)
    (study / "hits.csv").write_text("time_s,amplitude_db\n1,50\n2,60\n")
    aecli(*command.split(), "-o", "plain.h5")
    aecli(*command.split(), *flags.split(), "-o", "flagged.h5")
    assert read_table("flagged.h5").equals(read_table("plain.h5"))


@pytest.mark.parametrize(
    ("command", "finding"),
    [
        (
            "calibrate in.h5 --sensors s.csv --sources k.csv --event-window-us 50",
            "--event-window-us does no",
        ),
        ("filter in.h5", "nothing to filter by"),
    ],
)
def test_so_is_one_for_hits(aecli, tmp_path, monkeypatch, command, finding):
    monkeypatch.chdir(tmp_path)
    table = {"time_s": np.arange(4) * 1e-6, "channel": np.arange(1, 5), "event": np.ones(4, int)}
    hits_file(tmp_path / "in.h5", table, Waveforms.from_rows(np.ones((4, 64)), 1e6))
    places = "x_mm,y_mm,z_mm\n1,0,0,0\n2,50,0,0\n3,0,50,0\n4,0,0,50\n"
    (tmp_path / "s.csv").write_text(f"channel,{places}")
    (tmp_path / "k.csv").write_text(f"event,{places}")
    assert finding in aecli(*command.split(), "-o", "out.h5", code=2).err


def test_so_is_one_for_a_simulated_device(aecli):
    refusal = aecli("simulate-device", "--protocol", "spotwave", "--channels", 2, code=2).err
    assert "has one channel" in refusal
