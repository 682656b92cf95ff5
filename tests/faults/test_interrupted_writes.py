"""A command that is killed, runs out of room or races another leaves the old file or the new."""

import multiprocessing
import random
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import soundfile

from aecli import info
from aecli.cli.app import run

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

OLD = b"the old file"
every_command = pytest.mark.parametrize(
    "name",
    [
        "acquire",
        "acquire-unsorted",
        "detect-hits",
        "label",
        "extract",
        "select",
        "train-svm",
        "train-mlp",
        "train-cnn",
        "evaluate",
        "predict",
        "report",
        "plot",
        "export-csv",
        "export-wav",
        "export-npy",
        "export-parquet",
        "export-npz",
        "export-vtp",
        "filter",
        "filter-events",
        "summarize",
        "cluster",
        "pick",
        "calibrate",
        "locate",
        "moment-tensors",
        "view",
    ],
)


def start(arguments, output, most_bytes=None):
    """Run a command in a forked process, which has its imports done."""

    def job():
        if most_bytes is not None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
        sys.exit(run([*arguments, "-o", str(output)]))

    process = multiprocessing.get_context("fork").Process(target=job)
    process.start()
    return process


@contextmanager
def largest_file(most_bytes):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def content(path):
    """What must be equal in two outputs of one command. Only their times differ."""
    if path.suffix == ".h5":
        return repr(info(path) | {"history": None})
    if path.suffix == ".wav":  # its header holds the time of writing
        return soundfile.read(path)[0].tobytes()
    return path.read_bytes()


def wait_for_writing(process, folder):
    while process.is_alive() and not any(folder.glob(".aecli-*")):
        time.sleep(0.0002)


@every_command
def test_a_kill_leaves_the_old_file_or_the_whole_new_one(commands, tmp_path, name):
    (arguments, good), draw = commands[name], random.Random(name)
    output = tmp_path / good.name
    for _ in range(3):
        output.write_bytes(OLD)
        process = start(arguments, output)
        wait_for_writing(process, tmp_path)
        time.sleep(draw.uniform(0, 0.02))
        process.kill()
        process.join()
        assert output.read_bytes() == OLD or content(output) == content(good)
    assert run([*arguments, "-o", str(output)]) == 0
    assert content(output) == content(good)
    assert list(tmp_path.iterdir()) == [output]


@every_command
def test_a_full_disk_leaves_the_old_file(commands, tmp_path, name):
    arguments, good = commands[name]
    output = tmp_path / good.name
    output.write_bytes(OLD)
    for share in (0.05, 0.5, 0.97):
        process = start(arguments, output, most_bytes=int(good.stat().st_size * share))
        process.join()
        assert process.exitcode == 1
        assert output.read_bytes() == OLD
        assert {path.name.removesuffix(".checkpoint") for path in tmp_path.iterdir()} == {good.name}


@pytest.mark.parametrize(
    "name", ["acquire", "extract", "select", "plot", "export-csv", "export-parquet", "locate"]
)
def test_a_full_disk_is_named_without_a_crash(commands, tmp_path, name):
    arguments, good = commands[name]
    most = (good.stat().st_size // 2,) * 2
    result = subprocess.run(
        [sys.executable, "-m", "aecli", *arguments, "-o", tmp_path / good.name],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, most),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert f"{good.name}: cannot be written: the disk is full" in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


def test_a_full_disk_names_the_output_of_predict_and_no_scratch_file(commands, aecli, tmp_path):
    model, raw = commands["train-svm"][1], commands["export-wav"][1]
    with largest_file(10_000):
        message = aecli("predict", model, raw, "-o", tmp_path / "p.h5", code=1).err
    assert f"Error: {tmp_path / 'p.h5'}: cannot be written: the disk is full" in message
    assert not any(tmp_path.iterdir())


@every_command
def test_racing_jobs_leave_one_whole_file(commands, tmp_path, name):
    arguments, good = commands[name]
    processes = [start(arguments, tmp_path / good.name) for _ in range(2)]
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0]
    assert content(tmp_path / good.name) == content(good)
    assert list(tmp_path.iterdir()) == [tmp_path / good.name]


def test_a_stopped_summary_leaves_no_new_page_beside_old_figures(
    commands, aecli, tmp_path, monkeypatch
):
    figure, page, rename = tmp_path / "figures/a.pdf", tmp_path / "study.html", Path.replace

    def stop_at_the_figure(partial, target):
        return sys.exit(143) if Path(target) == figure else rename(partial, target)

    monkeypatch.setattr("aecli.report.study.study_files", lambda *_: [(figure, b""), (page, b"")])
    monkeypatch.setattr(Path, "replace", stop_at_the_figure)
    page.write_bytes(OLD)
    aecli(*commands["summarize"][0], "-o", tmp_path / "s.h5", "--report", page, code=143)
    assert page.read_bytes() == OLD


@pytest.mark.parametrize("most_bytes", [0, 1000])  # with 0, even the problem cannot be noted
def test_a_study_on_a_full_disk_says_so(aecli, tmp_path, most_bytes):
    (tmp_path / "a.csv").write_text("time_s,amplitude_db\n1,50\n2,60\n")
    (manifest := tmp_path / "manifest.csv").write_text("specimen,file\na,a.csv\n")
    aecli("plan", "--manifest", manifest, "-o", plan := tmp_path / "results/plan")
    with largest_file(most_bytes):
        message = aecli("run", plan, "features", code=1).err
    assert "cannot be written: the disk is full" in message and "its cell under" not in message


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_stopped_job_tidies_up(tmp_path, stop, status):
    with (tmp_path / "long.raw").open("wb") as sparse:
        sparse.truncate(2**33)
    scale = ["--sample-rate-hz", "1e6", "--volts-per-count", "1e-6"]
    layout = ["--sample-type", "int16", "--channels", "1"]
    command = [sys.executable, "-m", "aecli", "acquire", "long.raw", "-o", "out.h5"]
    with subprocess.Popen(
        [*command, *scale, *layout],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),  # background shells ignore SIGINT
    ) as job:
        while job.poll() is None and not any(p.stat().st_size for p in tmp_path.glob(".aecli-*")):
            time.sleep(0.001)
        job.send_signal(stop)
        assert b"Traceback" not in job.stderr.read()
    assert job.returncode == status
    assert [path.name for path in tmp_path.iterdir()] == ["long.raw"]


def test_training_resumes_after_a_kill_to_the_same_model(commands, aecli, tmp_path):
    from aecli.records.learning import Model
    from aecli.store.files import StoredFile

    arguments = [*commands["train-mlp"][0], "--epochs", "150"]
    process = start(arguments, tmp_path / "resumed.h5")
    while process.is_alive() and not (tmp_path / "resumed.h5.checkpoint").exists():
        time.sleep(0.001)
    process.kill()
    process.join()
    assert "Resuming from" in aecli(*arguments, "-o", tmp_path / "resumed.h5").err
    aecli(*arguments, "-o", tmp_path / "straight.h5")
    with StoredFile(tmp_path / "resumed.h5") as one, StoredFile(tmp_path / "straight.h5") as other:
        resumed, straight = (file.record(Model).fitted.arrays for file in (one, other))
    assert all((resumed[name] == straight[name]).all() for name in straight)
