"""What may befall the output of `monitor` and of a live `acquire` while it is written."""

import contextlib
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import aecli as api
from aecli.simulation.device import RawDevice, frames
from aecli.store.atomic import replacing
from tests.devices import (
    PATIENT,
    SCALE,
    has_content,
    loop,
    needs_posix,
    plugged,
    read_recording,
    running,
    true_samples,
    wait_until,
)
from tests.store.test_live import grow, live_file, whole_steps

RAW = ("--sample-rate-hz", 1e5, *SCALE, *PATIENT)


@pytest.fixture
def table(tmp_path):
    (path := tmp_path / "core.csv").write_text(
        "time_s,amplitude_db\n" + "".join(f"{n},70\n" for n in range(20))
    )
    os.utime(path, (0, 0))  # long finished
    return path


@contextlib.contextmanager
def recording(command, path):
    """Yield a run on a simulated port, and then stop it with Ctrl-C."""
    with (
        plugged(RawDevice(loop(), 1e5, 1)) as port,
        running(command, port.name, "-o", path, *RAW) as process,
    ):
        wait_until(lambda: has_content(path) and any(path.parent.glob(".aecli-*")))
        yield process
        process.send_signal(signal.SIGINT)
        process.said = "".join(process.communicate())


@needs_posix
@pytest.mark.parametrize("command", ["monitor", "acquire"])
def test_a_running_output_is_not_replaced_and_outlives_its_folder(aecli, table, tmp_path, command):
    path = tmp_path / "out" / "live.h5"
    with recording(command, path) as process:
        for rival in ("acquire", "monitor"):
            assert "still going" in aecli(rival, table, "-o", path, code=1).err
        path.parent.rename(tmp_path / "gone")  # so that the run cannot add to it meanwhile
        shutil.rmtree(tmp_path / "gone")
        wait_until(lambda: has_content(path))
    assert f"was deleted, moved or replaced. The run is saved in {path}" in process.said
    facts = api.info(path)
    assert (process.returncode, facts["ended"]) == (130, "stopped by Ctrl-C")
    assert f"{path}: {facts['hits' if command == 'monitor' else 'samples']:,} " in process.said
    if command == "acquire":
        samples = read_recording(path)[0]
        assert np.array_equal(samples.T, frames(loop(), 0, samples.size, 1))
    assert list(path.parent.iterdir()) == [path]
    for rival in ("acquire", "monitor"):
        assert "was recorded live" in aecli(rival, table, "-o", path, code=1).err


@needs_posix
@pytest.mark.parametrize("in_place", [False, True])
def test_another_programs_file_is_spared_and_the_run_says_where_it_went(tmp_path, in_place):
    path, recovered = tmp_path / "live.h5", tmp_path / "live.recovered-1.h5"
    with recording("acquire", path) as process:
        (theirs := path if in_place else tmp_path / "theirs").write_text("theirs")
        theirs.replace(path)
        wait_until(lambda: has_content(recovered))
    samples, spans, _ = read_recording(recovered)
    assert np.array_equal(samples[0], true_samples(spans, 1e5))
    assert (process.returncode, spans[0][2] > 0) == (1, in_place)
    assert f"{samples.size:,} samples are saved in {recovered}" in process.said
    assert (f"destroyed its first {round(spans[0][2] * 1e5):,} " in process.said) == in_place
    assert in_place or path.read_text() == "theirs"


@needs_posix
@pytest.mark.parametrize("kind", ["recording", "hits"])
@pytest.mark.parametrize("has_links", [True, False])
def test_a_deleted_output_is_saved_again_even_at_its_end(tmp_path, monkeypatch, kind, has_links):
    def refuse(*_):
        raise PermissionError

    if not has_links:
        monkeypatch.setattr(Path, "hardlink_to", refuse)
    live, losses = live_file(path := tmp_path / "live.h5", kind)
    for step in range(3):
        grow(live, losses, kind, step)
        path.unlink()
    live.close("")
    assert whole_steps(path, kind) == 3 and list(tmp_path.iterdir()) == [path]


def test_an_earlier_copy_does_not_pass_for_the_running_output(tmp_path):
    live, losses = live_file(path := tmp_path / "live.h5", "hits")
    grow(live, losses, "hits", 0)
    backup = path.read_bytes()
    grow(live, losses, "hits", 1)
    saved = live.saved
    path.write_bytes(backup.ljust(path.stat().st_size, b"\0"))
    grow(live, losses, "hits", 2)
    live.close("")
    assert (live.destroyed_count, live.path.name) == (saved, "live.recovered-1.h5")


def test_a_long_job_does_not_replace_a_run_that_began_after_it(tmp_path):
    live, losses = live_file(path := tmp_path / "live.h5", "hits")
    with pytest.raises(api.AecliError, match="still going"), replacing(path):
        grow(live, losses, "hits", 0)
    live.close("")
    assert whole_steps(path, "hits") == 1


def test_what_is_made_from_a_running_output_may_be_replaced(aecli, tmp_path):
    live, losses = live_file(path := tmp_path / "live.h5", "hits")
    grow(live, losses, "hits", 0)
    for _ in range(2):
        aecli("filter", path, "-o", tmp_path / "some.h5", "--keep", "time_s > 3")
    live.close("")


@pytest.mark.parametrize("flags", [("--alarm", "amplitde_db > 3"), ("--keep", "time_s > 99")])
def test_a_refused_rerun_leaves_the_earlier_outputs(aecli, table, tmp_path, flags):
    command = ("monitor", table, "-o", tmp_path / "a.h5", "--keep-hits", tmp_path / "hits.h5")
    aecli(*command)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    aecli(*command, *flags, code=1)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    aecli(*command, "--keep", "time_s > 9.5")
    assert api.info(tmp_path / "a.h5")["hits"] == 10 and set(tmp_path.iterdir()) == set(before)


def test_a_live_run_that_is_refused_leaves_no_file_in_the_way(aecli, table, tmp_path):
    flags = ("--follow", "--keep-hits", tmp_path / "hits.h5", "--alarm", "amplitde_db > 3")
    assert "amplitude_db" in aecli("monitor", table, "-o", tmp_path / "a.h5", *flags, code=1).err
    assert list(tmp_path.iterdir()) == [table]


def test_an_output_is_checked_before_the_wait_for_the_source(aecli, table, tmp_path):
    flags = ("-o", table, "--follow", "--duration-s", 0.1)
    assert "never replaces" in aecli("monitor", tmp_path / "later.csv", *flags, code=1).err


def test_hits_that_were_kept_live_are_not_replaced_by_a_rerun(aecli, table, tmp_path):
    command = ("monitor", table, "--keep-hits", tmp_path / "hits.h5", "-o")
    aecli(*command, tmp_path / "a.h5", "--follow", "--duration-s", 1e-3)
    assert "hits.h5: was recorded live" in aecli(*command, tmp_path / "b.h5", code=1).err
