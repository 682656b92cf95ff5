"""The manual's commands run, its links lead somewhere, and its reference is current."""

import pkgutil
import re
import sys

import pytest

import aecli as api
from tests.conftest import ROOT
from tests.shell import call

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def code(page, language):
    text = (ROOT / "docs" / page).read_text("utf-8")
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))


def test_the_tutorial_ends_in_a_prediction(tmp_path):
    call(tmp_path, "sh", "-e", "-c", code("tutorial.md", "sh"))
    assert (tmp_path / "study/results/report.html").exists()
    assert api.info(tmp_path / "study/folds.h5")["folds"] == 2
    (verdict,) = api.info(tmp_path / "study/predictions.h5")["verdicts"]
    assert (verdict["specimen"], verdict["verdict"]) == ("new", "hard")


def test_the_python_examples_run_and_agree(tmp_path):
    script = code("python-api.md", "python") + "through_aecli = volts\n"
    script += code("file-format.md", "python") + "assert (volts == through_aecli).all()"
    assert call(tmp_path, sys.executable, "-c", script).startswith("specimen 0.")


def test_every_public_name_exists_and_is_documented():
    page = (ROOT / "docs/python-api.md").read_text("utf-8")
    for name in api.__all__:
        assert callable(getattr(api, name)) and name in page
    assert {"acquire", "SvmSettings"} <= set(api.__all__) <= set(dir(api))


def test_the_command_reference_is_current():
    generated = call(ROOT, sys.executable, "-m", "aecli.cli.reference")
    assert generated == (ROOT / "docs/commands.md").read_text("utf-8"), "run make docs"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize(
    "name",
    [
        "detection.calibration:calibrate",
        "detection.detector:Detector",
        "records.signals:Block",
        "records.signals:Signal",
        "settings.detect_hits:DetectSettings",
        "steps.detect_hits:detect_hits",
        "steps.record:record",
    ],
)
def test_what_earlier_manuals_imported_is_still_there(name):
    assert callable(pkgutil.resolve_name(f"aecli.{name}"))
