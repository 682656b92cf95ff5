import contextlib
import errno
import io
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace

import h5py
import numpy as np
import pytest

from aecli.errors import AecliError
from aecli.records.meta import Meta
from aecli.records.signals import Block, Findings, Hits, HitSource, Signal, SignalSource, Waveforms
from aecli.store.files import StoredFile
from aecli.store.hits import HitsFile
from aecli.store.journal import StagedFile, with_journal
from aecli.store.live import UNFINISHED, LiveFile, check_new
from tests.builders import history
from tests.conftest import ROOT
from tests.devices import has_content, needs_posix, read_recording, wait_until

KINDS = ["recording", "hits"]
STEP = {"recording": 50_000, "hits": 150}


def live_file(path, kind):
    meta, losses = Meta(simulated=True), {}
    described = Signal(1e6, (1, 2), (1.0, 1.0), (0.0, 0.0))
    source = HitSource(meta, []) if kind == "hits" else SignalSource(meta, described, [])
    return LiveFile(path, replace(source, findings=lambda: Findings(losses)), history()), losses


def grow(live, losses, kind, step):
    """Commit the numbers that follow `step` earlier commits."""
    numbers = np.arange(step * STEP[kind], (step + 1) * STEP[kind], dtype=np.int32)
    losses["steps"] = step + 1
    if kind == "hits":
        table = {"specimen": np.full(len(numbers), "A"), "time_s": numbers / 1}
        live.append(Hits(table, Waveforms.from_rows(list(numbers[:, None].repeat(99, 1)), 1e6)))
    else:
        live.append(Block(np.stack([numbers, -numbers]), float(step)))
    live.commit()


def whole_steps(path, kind):
    """How many commits the file holds, having checked every value."""
    if kind == "hits":
        with HitsFile(path) as file:
            table, meta, count = file.table(), file.meta, len(file)
            samples = file.waveforms(slice(None)).samples
        assert np.array_equal(table["time_s"], np.arange(count))
        assert set(table["specimen"]) == {"A"}
        assert np.array_equal(samples, np.arange(count).repeat(99))
    else:
        samples, spans, meta = read_recording(path)
        count = samples.shape[1]
        assert np.array_equal(samples, [np.arange(count), -np.arange(count)])
        assert len(spans) * STEP[kind] == count
    assert meta.losses["steps"] * STEP[kind] == count
    return meta.losses["steps"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_closed_file_is_plain_hdf5_and_says_why_it_ends(tmp_path, kind):
    path = tmp_path / "live.h5"
    live, losses = live_file(path, kind)
    live.commit()
    assert not path.exists()
    for step in range(3):
        grow(live, losses, kind, step)
        assert whole_steps(path, kind) == step + 1
    with h5py.File(path) as plain:
        assert UNFINISHED.encode() in plain["meta"][0]
    live.close("a reason")
    with h5py.File(path) as plain:
        assert b'"ended": "a reason"' in plain["meta"][0]
    assert whole_steps(path, kind) == 3
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("kind", KINDS)
def test_a_commit_cut_in_or_after_any_write_leaves_the_old_or_the_new(tmp_path, kind, monkeypatch):
    path, seen, put = tmp_path / "live.h5", [], StagedFile._put
    live, losses = live_file(path, kind)
    grow(live, losses, kind, 0)

    def put_in_halves(self, offset, data):
        half = len(data) // 2
        for part in ((offset, data[:half]), (offset + half, data[half:])):
            put(self, *part)
            seen.append(whole_steps(path, kind))

    monkeypatch.setattr(StagedFile, "_put", put_in_halves)
    for step in (1, 2):
        grow(live, losses, kind, step)
    monkeypatch.undo()
    live.close("")
    assert seen == sorted(seen) and set(seen) == {1, 2, 3} and len(seen) > 20


def grow_until_killed():
    """Fork a writer for each line read, and print its process id."""
    for line in sys.stdin:
        kind, path = line.strip().split(" ", 1)
        if (child := os.fork()) == 0:
            live, losses = live_file(path, kind)
            for step in range(400):
                grow(live, losses, kind, step)
            signal.pause()
        print(child, flush=True)
        print(os.waitpid(child, 0)[1], flush=True)


@needs_posix
@pytest.mark.parametrize("kind", KINDS)
def test_kill_9_at_random_moments(tmp_path, kind):
    code = "from tests.store.test_live import grow_until_killed as run; run()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, **pipes) as writers:
        for delay_s in np.random.default_rng(0).uniform(0, 0.08, 40):
            path = tmp_path / "killed.h5"
            print(kind, path, file=writers.stdin, flush=True)
            child = int(writers.stdout.readline())
            try:
                wait_until(lambda path=path: has_content(path))
                time.sleep(delay_s)
            finally:
                os.kill(child, signal.SIGKILL)
            assert int(writers.stdout.readline()) == signal.SIGKILL
            assert whole_steps(path, kind) >= 1
            path.unlink()


@contextlib.contextmanager
def size_limit(limit):
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@needs_posix
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("room", [0, 5_000, 300_000, 1_500_000])
def test_a_full_disk_keeps_the_last_commit_and_the_reason(tmp_path, kind, room):
    path = tmp_path / "live.h5"
    live, losses = live_file(path, kind)
    grow(live, losses, kind, 0)
    with size_limit(path.stat().st_size + room):
        with pytest.raises(OSError) as caught:
            for step in range(1, 100):
                grow(live, losses, kind, step)
        losses["steps"] = step
        live.close("full")
    assert caught.value.errno == errno.EFBIG
    assert whole_steps(path, kind) * STEP[kind] == live.saved
    with h5py.File(path) as plain:
        assert b'"ended": "full"' in plain["meta"][0]


def test_an_existing_file_is_never_replaced(tmp_path):
    path = tmp_path / "live.h5"
    check_new(path)
    live, losses = live_file(path, "hits")
    path.write_text("a rival was quicker")
    with pytest.raises(AecliError, match="never replaces"):
        check_new(path)
    grow(live, losses, "hits", 0)
    live.close("")
    assert path.read_text() == "a rival was quicker"
    assert whole_steps(tmp_path / "live.recovered-1.h5", "hits") == 1
    assert len(list(tmp_path.iterdir())) == 2


def test_a_commit_writes_little_more_than_what_is_new(tmp_path, monkeypatch):
    def rows(first, count):
        times_s = first + np.arange(count) / 1
        return Hits({"specimen": np.full(count, "A"), "time_s": times_s, "counts": times_s / 7})

    live, sizes, put = live_file(tmp_path / "live.h5", "hits")[0], [], StagedFile._put
    live.append(rows(0, 9000))  # which sets chunks of 64 kB
    live.commit()
    monkeypatch.setattr(StagedFile, "_put", lambda *to: (sizes.append(len(to[2])), put(*to)))
    live.append(rows(9000, 1))
    live.commit()
    live.close("")
    assert 0 < sum(sizes) < 10_000


def test_a_staged_file_reads_like_an_ordinary_one():
    rng, disk, ordinary = np.random.default_rng(0), io.BytesIO(), io.BytesIO()
    staged = StagedFile(disk)
    for step in range(300):
        data, offset, start = rng.bytes(rng.integers(1, 50)), *rng.integers(0, 4 * step + 1, 2)
        for file in (staged, ordinary):
            file.seek(int(offset))
            file.write(data)
            file.seek(start)
        assert staged.read(80) == ordinary.read(80)
        if step % 7 == 0:
            staged.commit()
            assert disk.getvalue() == ordinary.getvalue()


@pytest.mark.parametrize("length", [3, 2**20, 2**64 - 1])
def test_a_false_journal_is_refused_as_damage(tmp_path, length):
    path = tmp_path / "live.h5"
    live, losses = live_file(path, "hits")
    grow(live, losses, "hits", 0)
    live.close("")
    assert with_journal(path) == path
    with path.open("ab") as file:
        file.write(b"abc" + length.to_bytes(8, "little") + b"aecli journal 1\n")
    with pytest.raises(AecliError, match="damaged"):
        StoredFile(path)
