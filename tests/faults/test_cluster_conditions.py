"""What differs on a cluster: locks that fail, and nowhere to cache."""

import sys

import pytest

from tests.builders import hits_file
from tests.shell import call


def test_a_file_that_cannot_be_locked_is_read(aecli, tmp_path):
    fcntl = pytest.importorskip("fcntl")
    with hits_file(tmp_path / "a.h5", {"counts": [1, 2]}).open("rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert "Wrote 2 rows" in aecli("export", held.name, "-o", tmp_path / "a.csv").out


def test_loops_compile_with_nowhere_to_cache(tmp_path):
    (tmp_path / "job.py").write_text(
        "from aecli.compiled import kernel\n"
        "double = kernel()(lambda x: 2 * x)\n"
        "print(double(21), type(double._cache).__name__)"
    )
    # A file in place of each folder makes it unwritable, for root too.
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "home"))
    assert call(tmp_path, sys.executable, "job.py", **nowhere) == "42 NullCache\n"
