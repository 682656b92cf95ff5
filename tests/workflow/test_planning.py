"""What make and the plan make of a study, without running its jobs."""

import re
import subprocess
from importlib.resources import files

import pytest

import aecli as api
from tests.shell import ENVIRONMENT


@pytest.fixture
def manifest(tmp_path):
    """A study of two hit tables, in a folder whose name a shell would split."""
    (folder := tmp_path / "my lab's study").mkdir()
    for name in "ab":
        (folder / f"{name}.csv").write_text("time_s,amplitude_db,counts\n1,50,3\n2,60,9\n")
    (folder / "manifest.csv").write_text("specimen,file,rock\na,a.csv,x\nb,b.csv,y\n")
    (folder / "aecli.toml").write_text('[study]\ntarget = "rock"\n')
    return folder / "manifest.csv"


def test_make_finds_the_config_beside_any_manifest_and_knows_when_it_is_done(manifest, tmp_path):
    def make(*arguments):
        rules = files("aecli.workflow") / "templates/Makefile"
        command = ["make", "-f", rules, f"MANIFEST={manifest}", *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True
        )

    planned = make("--dry-run").stdout
    assert re.findall(r"aecli train-(\w+)", planned) == ["svm", "mlp"]  # tables have no waveforms
    for output in re.findall(r" -o (\S+)", planned):
        (tmp_path / output).parent.mkdir(exist_ok=True)
        (tmp_path / output).touch()
    assert make("--question").returncode == 0
    assert "no specimen 3: the study has 2" in make("specimen", "N=3").stderr


def test_a_study_that_would_end_without_a_score_is_refused(manifest, tmp_path):
    for change, finding in [({"splits": ("none",)}, "no hits left"), ({"models": ()}, "no models")]:
        with pytest.raises(api.UsageError, match=finding):
            api.plan(tmp_path, None, api.StudySettings(manifest=manifest, target="rock", **change))


def test_a_specimen_without_stages_matters_only_if_they_are_the_target(manifest, tmp_path):
    manifest.with_name("stages.csv").write_text("specimen,stage,start_s,end_s\na,early,0,9\n")
    api.plan(tmp_path, None, api.StudySettings(manifest=manifest, target="rock"))
    given = ["--stages" in (tmp_path / f"label/{name}.args").read_text() for name in "ab"]
    assert given == [True, False]
    with pytest.raises(api.AecliError, match="has no stages for b"):
        api.plan(tmp_path, None, api.StudySettings(manifest=manifest, target="stage"))


def test_a_specimen_that_leaves_the_manifest_leaves_the_results(manifest, tmp_path):
    settings, results = api.StudySettings(manifest=manifest, target="rock"), tmp_path / "results"
    api.plan(results / "plan", None, settings)
    (results / "features").mkdir()
    for name in ("a", "b", "mine"):
        (results / f"features/{name}.h5").write_text(name)
    manifest.write_text("specimen,file,rock\na,a.csv,x\n")
    api.plan(results / "plan", None, settings)
    assert sorted(path.stem for path in results.glob("features/*.h5")) == ["a", "mine"]
    assert (results / "removed/features/b.h5").read_text() == "b"
