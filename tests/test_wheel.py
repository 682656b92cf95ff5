"""The built wheel, installed away from the checkout, runs the README's three commands."""

import json
import re
import sys
import sysconfig

from tests.conftest import ROOT
from tests.shell import ENVIRONMENT, call


def test_the_wheel_runs_the_whole_chain(tmp_path):
    call(ROOT, sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path)
    call(tmp_path, sys.executable, "-m", "venv", "--without-pip", "env")
    python, (wheel,) = tmp_path / "env/bin/python", tmp_path.glob("*.whl")
    call(tmp_path, sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", wheel)
    # The dependencies are borrowed. A plain path does not bring the checkout's own .pth file.
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert str(packages) in call(tmp_path, python, "-c", "import aecli; print(aecli.__file__)")

    (line,) = re.findall(r"^aecli simulate .*", (ROOT / "README.md").read_text("utf-8"), re.M)
    smaller = line.replace("simulate s", "simulate s --specimens 2 --hits 60") + " -j2"
    path = f"{python.parent}:{ENVIRONMENT['PATH']}"
    assert "The report on the models is" in call(tmp_path, "sh", "-c", smaller, PATH=path)
    for kind in ("svm", "mlp", "cnn"):
        scores = f"s/results/evaluations/specimen-{kind}.h5"
        facts = json.loads(call(tmp_path, python, "-m", "aecli", "info", scores, "--json"))
        assert facts["split"] == "specimen" and facts["balanced_accuracy"] > 0.4
