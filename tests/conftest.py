import logging
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from aecli.cli.app import run
from aecli.threads import limit_threads

limit_threads(1)  # tests run side by side
logging.getLogger("aecli.compiler").disabled = True  # any test may be the first to compile

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def data():
    """The folder of measured data."""
    folder = Path(os.environ.get("AECLI_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        reason = f"no measured data in {folder}: set AECLI_TEST_DATA"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return folder


@pytest.fixture(scope="session")
def chromium():
    if found := shutil.which("chromium") or shutil.which("chromium-browser"):
        return found
    return (pytest.fail if os.environ.get("CI") else pytest.skip)("no chromium on PATH")


@dataclass
class Result:
    code: int
    out: str
    err: str


@pytest.fixture
def aecli(capsys, monkeypatch):
    """Run a command line in this process, and check its exit status (`code`, 0 by default)."""

    def fail_the_test(mistake):
        raise mistake

    monkeypatch.setattr("aecli.cli.app._as_bug", fail_the_test)

    def call(*arguments, code=0):
        capsys.readouterr()
        result = Result(run([str(argument) for argument in arguments]), *capsys.readouterr())
        assert result.code == code, result.err
        return result

    return call
