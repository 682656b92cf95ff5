"""Each bad input gets the right result, or one message with the file, the finding and a remedy."""

import json
import random
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest

from aecli.cli.app import run
from tests.builders import hits_file
from tests.studies import feature_files

MAKERS = ["acquire", "detect-hits", "extract", "select", "train-svm", "evaluate", "predict"]
MAKERS += ["summarize", "calibrate", "locate"]
READERS = ["detect-hits", "label", "extract", "select", "train-svm", "train-mlp", "train-cnn"]
READERS += ["filter", "pick", "calibrate", "locate", "moment-tensors", "summarize", "cluster"]
READERS += ["view", "evaluate", "predict", "report", "plot", "export-csv"]


def copy_of(commands, name, tmp_path):
    return shutil.copy(commands[name][1], tmp_path / "bad.h5")


def spoil(path, how):
    match how:
        case "no such file":
            path.unlink()
        case "is a folder":
            path.unlink()
            path.mkdir()
        case "is empty":
            path.write_bytes(b"")
        case "is not an HDF5 file":
            path.write_text("time,load\n1,2\n")
        case "was not written by aecli":
            h5py.File(path, "w").close()
        case "is cut short":
            path.write_bytes(path.read_bytes()[:-500])
        case "Upgrade aecli":
            with h5py.File(path, "r+") as file:
                file.attrs["schema_version"] = 99


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize(
    "finding",
    [
        "no such file",
        "is a folder",
        "is empty",
        "is not an HDF5 file",
        "is cut short",
        "was not written by aecli",
        "Upgrade aecli",
    ],
)
def test_every_command_refuses_an_unreadable_input(commands, aecli, tmp_path, name, finding):
    (command, first, *rest), good = commands[name]
    spoil(bad := shutil.copy(first, tmp_path / "bad.h5"), finding)
    message = aecli(command, bad, *rest, "-o", tmp_path / good.name, code=1).err
    assert message.startswith(f"Error: {bad}: ") and finding in message
    assert message.count("\n") == 1
    assert not (tmp_path / good.name).exists()


@pytest.mark.parametrize("name", READERS)
def test_an_output_that_is_an_input_is_refused(commands, aecli, tmp_path, name):
    (command, first, *rest), good = commands[name]
    source = shutil.copy(first, tmp_path / good.name)
    before = source.read_bytes()
    assert "both an input" in aecli(command, source, *rest, "-o", source, code=2).err
    assert source.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "flag"),
    [("locate", "--sensors"), ("calibrate", "--sensors"), ("calibrate", "--sources")],
)
def test_a_table_of_places_is_never_overwritten(commands, aecli, tmp_path, name, flag):
    arguments = commands[name][0]
    table = shutil.copy(arguments[arguments.index(flag) + 1], tmp_path)
    assert "both an input" in aecli(*arguments, flag, table, "-o", table, code=2).err


def test_a_report_is_neither_an_input_nor_the_output(commands, aecli, tmp_path):
    source, output = shutil.copy(commands["extract"][1], tmp_path / "f.html"), tmp_path / "s.html"
    for report, finding in ((source, "is both an input"), (output, "the same name")):
        assert finding in aecli("summarize", source, "-o", output, "--report", report, code=2).err
    assert list(tmp_path.iterdir()) == [source]


def test_a_cut_or_wrong_calibration_is_refused(commands, aecli, tmp_path):
    spoil(cut := copy_of(commands, "calibrate", tmp_path), "is cut short")
    for path, finding in ((cut, "is cut short"), (commands["locate"][1], "is an events file")):
        arguments = [*commands["locate"][0][:-2], "--calibration", path, "-o", tmp_path / "e.h5"]
        assert f"{path}: {finding}" in aecli(*arguments, code=1).err


@pytest.mark.parametrize("name", READERS[:-2])
def test_the_wrong_kind_names_the_command_to_run(commands, aecli, tmp_path, name):
    (command, _, *rest), good = commands[name]
    wrong = commands["predict"][1]
    message = aecli(command, wrong, *rest, "-o", tmp_path / good.name, code=1).err
    assert f"{wrong}: is a predictions file" in message and "Give the output of aecli" in message


@pytest.mark.parametrize("name", MAKERS[2:])
def test_a_corrupted_file_gives_the_same_facts_or_a_refusal(commands, capsys, tmp_path, name):
    def facts(path):
        code = run(["info", str(path), "--json"])
        out, err = capsys.readouterr()
        return json.loads(out) if code == 0 else err

    good, bad, draw = commands[name][1], tmp_path / "bad.h5", random.Random(0)
    expected, refusals = facts(good), 0
    for _ in range(40):
        content = bytearray(good.read_bytes())
        at = draw.randrange(len(content) - 64)
        content[at : at + 64] = draw.randbytes(64)
        bad.write_bytes(content)
        found = facts(bad)
        refusals += found != expected
        assert found == expected or str(found).startswith(f"Error: {bad}: ")
    assert refusals


@pytest.mark.parametrize(
    "name",
    [
        "detect-hits",
        "plot",
        "export-wav",
        "export-npy",
        "export-npz",
        "label",
        "filter",
        "extract",
        "pick",
    ],
)
def test_one_changed_bit_among_the_samples_is_refused(commands, aecli, tmp_path, name):
    (command, first, *rest), good = commands[name]
    with h5py.File(bad := shutil.copy(first, tmp_path / "bad.h5")) as file:
        at = file.get("waveforms", file)["samples"].id.get_chunk_info(0).byte_offset + 1000
    content = bytearray(bad.read_bytes())
    content[at] ^= 1
    bad.write_bytes(content)
    message = aecli(command, bad, *rest, "-o", tmp_path / good.name, code=1).err
    assert f"Error: {bad}: " in message and "fail their checksum" in message
    assert not (tmp_path / good.name).exists()


@pytest.mark.parametrize("name", MAKERS)
@pytest.mark.parametrize("trick", ["link", "storage", "virtual", "plug-in"])
def test_a_file_cannot_reach_outside_itself(commands, aecli, tmp_path, name, trick):
    other = str(commands["extract"][1])
    with h5py.File(bad := copy_of(commands, name, tmp_path), "r+") as file:
        if trick == "link":
            file["deep/extra"] = h5py.ExternalLink(other, "/hits")
        elif trick == "storage":
            file.create_dataset("extra", (8,), "u1", external=[(other, 0, 8)])
        elif trick == "virtual":
            layout = h5py.VirtualLayout((8,), "f8")
            layout[:] = h5py.VirtualSource(other, "hits/time_s", (8,))
            file.create_virtual_dataset("extra", layout)
        else:
            file.create_dataset("extra", (8,), "u1", compression=32123, allow_unknown_filter=True)
    assert "Such files are not opened" in aecli("info", bad, code=1).err


def test_a_model_holds_only_numbers_and_text(commands):
    for name in ("train-svm", "train-mlp", "train-cnn"):
        with h5py.File(commands[name][1]) as file:
            nodes = []
            file.visititems(lambda _, node, nodes=nodes: nodes.append(node))
            assert {n.dtype.kind for n in nodes if isinstance(n, h5py.Dataset)} <= set("biufS")
            assert json.loads(file["record"][0])["kind"] == name[-3:]


def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time(commands, tmp_path):
    resource = pytest.importorskip("resource")
    with h5py.File(bomb := copy_of(commands, "extract", tmp_path), "r+") as file:
        file["hits/hit_id"].resize((2**40,))
    many = hits_file(tmp_path / "many.h5", {"counts": np.arange(9000)}, kind="features")
    with (tmp_path / "line.csv").open("w") as file:
        file.writelines(["1," * 2**20] * 20)
    (tmp_path / "wide.csv").write_text(
        ",".join(f"c{n}" for n in range(1001)) + "\n" + "1," * 1000 + "1\n"
    )
    for name, shape in {"long": (2, 2**23 + 1), "channels": (257, 1000)}.items():
        np.lib.format.open_memmap(tmp_path / f"{name}.npy", "w+", "f4", shape).flush()
    np.lib.format.open_memmap(tmp_path / "sensors.npy", "w+", "f4", (2, 257, 1024)).flush()
    rows = (f"{n},{n},{n % 7},{n % 11}\n" for n in range(1, 258))
    (tmp_path / "sensors.csv").write_text("channel,x_mm,y_mm,z_mm\n" + "".join(rows))
    locate = ["locate", commands["pick"][1], "-o", "out.h5", "--velocity-m-s", "5000"]
    acquire = ["acquire", "-o", "out.h5", "--sample-rate-hz", "1e6"]
    cases = {
        "claims more data": ["info", bomb],
        "limit of 100": ["select", many, "-o", "out.h5", "--target", "counts", "--task", "classes"],
        "limit of 1,048,576": [*acquire, "line.csv"],
        "limit of 1,000": [*acquire, "wide.csv"],
        "limit of 8,388,608": [*acquire, "long.npy", "--layout", "hit-per-row"],
        "limit of 256": [*acquire, "channels.npy", "--layout", "channel-per-row"],
        "2 × 257 × 1,024": [*acquire, "sensors.npy"],
        "more than the limit of 256": [*locate, "--sensors", "sensors.csv"],
        "more than the limit of 100": ["summarize", many, "-o", "out.h5", "--by", "counts"],
    }

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    for finding, arguments in cases.items():
        command = [sys.executable, "-m", "aecli", *arguments]
        result = subprocess.run(
            command, cwd=tmp_path, preexec_fn=cap, capture_output=True, text=True
        )
        assert (result.returncode, finding in result.stderr) == (1, True), result.stderr


@pytest.mark.parametrize("command", ["select", "train-svm", "train-mlp"])
def test_data_that_cannot_teach_is_refused(aecli, tmp_path, command):
    def refusal(*files, target="rock"):
        return aecli(command, *files, "-o", tmp_path / "out.h5", "--target", target, code=1).err

    files = feature_files(tmp_path, specimens=2, hits=10)
    assert "Use 'rock' if that is what you meant" in refusal(*files, target="rocks")
    assert "only one class, 'a'" in refusal(*files[:2])
    assert "holds the same hits" in refusal(*files, shutil.copy(files[0], tmp_path / "copy.h5"))
    assert "holds the same hits" in refusal(*files, files[0])
    lone = hits_file(tmp_path / "z.h5", {"skewness": [1.0], "rock": ["z"]}, kind="features")
    assert "class 'z' has 1 hit" in refusal(*files, lone)
    table = {"counts": [3] * 20, "skewness": [np.nan] * 20, "rock": ["a", "b"] * 10}
    assert "no feature varies" in refusal(hits_file(tmp_path / "flat.h5", table, kind="features"))
    assert not (tmp_path / "out.h5").exists()
