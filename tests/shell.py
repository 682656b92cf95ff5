"""Running real programs, with this environment's `aecli` first on the PATH."""

import os
import subprocess
import sys
from pathlib import Path

# A make that runs the tests must not pass its own variables on.
ENVIRONMENT = {key: value for key, value in os.environ.items() if not key.startswith("MAKE")}
ENVIRONMENT["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def call(folder, *command, **variables):
    """The standard output of a command that must succeed."""
    result = subprocess.run(
        command, cwd=folder, env=ENVIRONMENT | variables, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
