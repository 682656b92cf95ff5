import json
import re
import shlex
import subprocess
import sys

import pytest

from aecli.cli.terminal import printable
from aecli.settings.commands import COMMANDS
from aecli.threads import thread_count
from tests.conftest import ROOT
from tests.shell import call


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_whose_flags_exist(aecli, name):
    about, options = aecli(name, "--help").out.split("\nOptions:")
    examples = re.findall(rf"^ +aecli {name} (.*?)(?: [&|].*)?$", about, re.MULTILINE)
    assert "Example:" in about and examples
    for word in shlex.split(" ".join(examples)):
        assert not word.startswith("--") or word in options


def test_help_imports_nothing_heavy():
    script = "import sys; from aecli.cli.app import run; run(['--help']); print(*sys.modules)"
    loaded = set(call(ROOT, sys.executable, "-c", script).split())
    assert "aecli.cli.commands.extract" in loaded
    assert not loaded & {"numpy", "h5py", "torch", "sklearn", "numba", "matplotlib", "pandas"}


def test_only_the_simulated_device_needs_posix():
    posix = re.compile(r"^\s*(import|from) (fcntl|pty|pwd|resource|termios|tty)\b|os\.fork", re.M)
    users = [
        path for path in (ROOT / "aecli").rglob("*.py") if posix.search(path.read_text("utf-8"))
    ]
    assert [path.name for path in users] == ["device.py"]


def test_wrong_usage_exits_with_2(aecli, tmp_path):
    assert "No such option" in aecli("extract", "a.h5", "-o", "b.h5", "--colour", code=2).err
    assert "x.args: cannot be read" in aecli("info", "@x.args", code=2).err


def test_arguments_come_from_a_file(aecli, tmp_path):
    (tmp_path / "a.args").write_text(f"# a comment\n'{tmp_path}/my study'\n")
    aecli("init", f"@{tmp_path}/a.args")
    assert (tmp_path / "my study/Makefile").exists()


def test_control_characters_are_spelled_out():
    assert printable("岩\x1b[2J\u202e") == "岩\\x1b[2J\\u202e"


def test_threads_follow_the_allotment(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "7")
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert thread_count() == 3
    monkeypatch.delenv("OMP_NUM_THREADS")
    assert thread_count() == 7


def test_the_threads_flag_reaches_blas_and_torch(tmp_path):
    script = (
        "from aecli.cli.app import run; run(['init', '.', '--threads', '1'])\n"
        "import numpy, torch; from threadpoolctl import threadpool_info\n"
        "print(torch.get_num_threads(), *(pool['num_threads'] for pool in threadpool_info()))"
    )
    counts = call(tmp_path, sys.executable, "-c", script, OMP_NUM_THREADS="2").splitlines()[-1]
    assert set(counts.split()) == {"1"}


def test_no_summary_is_cut_off(aecli):
    listed = aecli("--help").out.split("From the signal to features:")[1]
    assert "..." not in listed
    assert re.findall(r"^  ([a-z-]+)  ", listed, re.MULTILINE) == list(COMMANDS)


def test_patterns_are_expanded_without_a_shell(aecli, tmp_path):
    (folder := tmp_path / "run [2]").mkdir()
    for name, time_s in (("a", 1), ("b", 2)):
        (folder / f"{name}.csv").write_text(f"specimen,time_s,amplitude_db\n{name},{time_s},50\n")
    aecli("acquire", folder / "*.csv", "-o", folder / "hits.h5")
    assert json.loads(aecli("info", folder / "h?ts.h5", "--json").out)["hits"] == 2
    assert "matches 2 files" in aecli("info", folder / "*.csv", code=2).err
    assert "*.h6: no such file" in aecli("info", folder / "*.h6", code=1).err


@pytest.mark.parametrize("flag", ["-o", "--report"])
def test_the_config_is_never_overwritten(aecli, tmp_path, flag):
    (config := tmp_path / "c.toml").write_text("[evaluate]\n")
    command = ["evaluate", "m.h5", "f.h5", "-o", "e.h5", "--config", config, flag, config]
    assert "both an input and the output" in aecli(*command, code=2).err
    assert config.read_text() == "[evaluate]\n"


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143)])
def test_a_signal_inside_a_finaliser_still_stops_the_job(name, status):
    script = f"""
import signal, time
from aecli.cli import app
class Finalised:
    def __del__(self):
        signal.raise_signal(signal.{name})
def job(arguments):
    Finalised()
    for _ in range(1000):
        time.sleep(0.01)
signal.signal(signal.SIGINT, signal.default_int_handler)
app.run = job
app.main()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (result.returncode, result.stderr) == (status, b"")
