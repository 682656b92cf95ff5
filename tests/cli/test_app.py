import contextlib
import io
import json
import os
import re
import shlex
import subprocess
import sys
from dataclasses import fields

import numpy as np
import pytest

from aecli import info
from aecli.cli.app import run
from aecli.cli.commands import COMMANDS
from aecli.cli.terminal import printable
from aecli.errors import UsageError
from aecli.settings.commands import settings_class
from aecli.threads import limit_threads, thread_count
from tests.conftest import ROOT
from tests.shell import call


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_whose_flags_exist(aecli, name):
    about, options = aecli(name, "--help").out.split("\nOptions:")
    examples = re.findall(rf"^ +aecli {name} (.*?)(?: [&|].*)?$", about, re.MULTILINE)
    assert "Example:" in about and examples
    for word in shlex.split(" ".join(examples)):
        assert not word.startswith("--") or word in options


@pytest.mark.parametrize("name", COMMANDS)
def test_help_begins_with_a_few_everyday_flags(aecli, name):
    everyday = aecli(name, "--help").out.split("\nOptions:")[1].split("\n\n")[0]
    assert 1 <= len(re.findall(r"^  -", everyday, re.MULTILINE)) <= 10
    kind = settings_class(name)
    assert kind.by_heading().keys() == {each.name for each in fields(kind)}


def test_a_command_has_no_flag_that_it_always_refuses(aecli):
    assert "--recode" not in aecli("monitor", "--help").out
    assert "--baud-rate" not in aecli("predict", "--help").out


def test_help_imports_nothing_heavy():
    script = "import sys; from aecli.cli.app import run; run(['--help']); print(*sys.modules)"
    loaded = set(call(ROOT, sys.executable, "-c", script).split())
    assert "aecli.settings.hits" in loaded
    assert not loaded & {"numpy", "h5py", "torch", "sklearn", "numba", "matplotlib", "pandas"}


def test_a_job_that_calls_no_kernel_imports_no_compiler(tmp_path):
    (tmp_path / "a.csv").write_text("time_s,amplitude_db\n1,50\n")
    script = (
        "import sys; from aecli.cli.app import run; run(['acquire', 'a.csv', '-o', 'a.h5'])\n"
        "run(['detect-hits', 'a.h5', '-o', 'b.h5']); print(*sys.modules)"
    )
    loaded = set(call(tmp_path, sys.executable, "-c", script).split())
    assert "aecli.compiled" in loaded and not loaded & {"numba", "scipy", "pandas"}


def test_only_the_simulated_device_needs_posix():
    posix = re.compile(r"^\s*(import|from) (fcntl|pty|pwd|resource|termios|tty)\b|os\.fork", re.M)
    users = [
        path for path in (ROOT / "aecli").rglob("*.py") if posix.search(path.read_text("utf-8"))
    ]
    assert [path.name for path in users] == ["device.py"]


def test_a_function_takes_keywords_after_its_command_has_run(tmp_path):
    script = (
        "import aecli; from aecli.cli.app import run; run(['init', '.'])\n"
        "print(len(aecli.init('.', force=True)))"
    )
    assert int(call(tmp_path, sys.executable, "-c", script).split()[-1]) > 1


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


def test_no_pool_spins_however_many_threads_are_allowed(monkeypatch):
    monkeypatch.setattr("os.environ", environment := {"OPENBLAS_NUM_THREADS": "8"})
    limit_threads(8)
    assert thread_count() == 8
    assert environment["OPENBLAS_NUM_THREADS"] == environment["MKL_NUM_THREADS"] == "1"
    assert environment["OMP_WAIT_POLICY"] == "PASSIVE"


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


def test_monitor_does_not_overwrite_the_config(aecli, tmp_path):
    (config := tmp_path / "c.toml").write_text("[monitor]\n")
    command = ["monitor", "a.wav", "-o", "f.h5", "--config", config, "--keep-hits", config]
    assert "both an input and the output" in aecli(*command, code=2).err


@pytest.mark.parametrize("words", [["--config", "c.toml"], ["all", "--job", "label/a"]])
def test_run_refuses_what_it_would_ignore(aecli, words):
    assert words[-2] in aecli("run", "plan", *words, code=2).err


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


@pytest.mark.parametrize(
    ("broken", "command"),
    [
        ("aecli.store.hits.check_columns", "info"),
        ("aecli.sources.tables.source.HitTable", "acquire"),
    ],
)
def test_a_mistake_in_our_code_is_not_blamed_on_the_file(
    tmp_path, monkeypatch, capsys, broken, command
):
    (table := tmp_path / "a.csv").write_text("time_s,amplitude_db\n1,50\n")
    acquire = ["acquire", str(table), "-o", str(tmp_path / "a.h5")]
    assert run(acquire) == 0
    monkeypatch.setattr(broken, None)
    arguments = acquire if command == "acquire" else ["info", acquire[-1]]
    assert run(arguments) == 1
    message = capsys.readouterr().err.splitlines()[-1]
    assert f"TypeError in {broken.rpartition('.')[0]}, line " in message
    assert "a mistake in aecli" in message and "AECLI_TRACEBACK=1" in message
    with monkeypatch.context() as patch:
        patch.setattr(broken, lambda *_, **__: {}["tim_s"])
        assert run(arguments) == 1
        assert "If the file is intact, report this" in capsys.readouterr().err
    for value in "01":
        monkeypatch.setenv("AECLI_TRACEBACK", value)
        assert run(arguments) == 1
        assert ("Traceback (most recent call last)" in capsys.readouterr().err) == (value == "1")


@pytest.mark.parametrize(
    ("error", "start", "status"),
    [
        (UsageError("is wrong", "Mend it", "a.h5"), "Error: a.h5: is wrong. Mend it.", 2),
        (PermissionError(13, "Permission denied", "a.h5"), "Error: a.h5: Permission denied", 1),
        (BrokenPipeError(32, "Broken pipe"), "Error: Broken pipe", 1),
        (MemoryError(), "Error: out of memory", 1),
        (EOFError("Ran out of input"), "Error: this is a mistake in aecli", 1),
        (KeyboardInterrupt(), "", 130),
        (SystemExit(143), "", 143),
    ],
)
def test_any_exception_becomes_a_message_and_a_status(monkeypatch, error, start, status):
    def fail(*_):
        raise error

    monkeypatch.setattr("aecli.cli.parser.limit_threads", fail)
    errors = []
    with contextlib.redirect_stderr(io.StringIO()) as log:
        assert run(["info", "a.h5"], errors) == status
        assert sys.stderr is log
    message = "".join(f"Error: {each}" for each in errors)
    assert message.startswith(start) and log.getvalue().strip() == message


@pytest.mark.skipif(sys.platform != "linux", reason="needs a shell and /dev/full")
@pytest.mark.parametrize(
    ("streams", "status", "message"),
    [
        (">&-", 0, "Warning: standard output is closed"),
        ("2>&-", 0, ""),
        (">&0 2>&0", 0, ""),  # a pipe whose reader has left
        (">/dev/full", 1, "Error: standard output: cannot be written: the disk is full"),
    ],
)
def test_a_job_is_done_whatever_became_of_its_streams(tmp_path, streams, status, message):
    np.save(tmp_path / "a.npy", np.zeros(1000))
    reader, writer = os.pipe()
    os.close(reader)
    command = f"{sys.executable} -m aecli acquire a.npy -o a.h5 --sample-rate-hz 1e6 {streams}"
    job = subprocess.run(
        command, shell=True, cwd=tmp_path, stdin=writer, capture_output=True, text=True
    )
    os.close(writer)
    assert (job.returncode, job.stderr.partition(",")[0]) == (status, message)
    assert info(tmp_path / "a.h5")["kind"] == "recording"


@pytest.mark.parametrize("on_terminal", [False, True])
def test_every_group_of_a_summary_has_its_numbers(aecli, tmp_path, monkeypatch, on_terminal):
    rocks = [f"limestone_{number}" for number in range(8)]
    rows = (f"{rock},{rock},{n},50\n" for i, rock in enumerate(rocks) for n in range(101 + i))
    (tmp_path / "a.csv").write_text("specimen,rock,time_s,amplitude_db\n" + "".join(rows))
    aecli("acquire", tmp_path / "a.csv", "-o", tmp_path / "a.h5")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: on_terminal)
    monkeypatch.setenv("COLUMNS", "80")
    out = aecli("summarize", tmp_path / "a.h5", "-o", tmp_path / "s.h5", "--by", "rock").out
    lines = [line.split() for line in out.partition("By rock")[2].splitlines()]
    counts = [line[1:] for line in lines if line[:1] == ["hits"]]
    assert [int(count) for line in counts for count in line] == list(range(101, 109))
    assert (len(counts) > 1) == on_terminal


@pytest.mark.parametrize("threads, status", [("2.0", 0), ("2.5", 2), ("0.0", 2)])
def test_a_whole_number_may_be_written_as_a_script_prints_it(
    monkeypatch, tmp_path, threads, status
):
    taken = []
    monkeypatch.setattr("aecli.cli.parser.limit_threads", taken.append)
    assert run(["init", str(tmp_path), "--threads", threads]) == status
    assert taken == ([] if status else [2])
