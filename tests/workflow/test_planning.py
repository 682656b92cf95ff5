"""What make and the plan make of a study, without running its jobs."""

import re
import subprocess
from importlib.resources import files

import pytest

import aecli as api
from tests.shell import ENVIRONMENT, call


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
    for output in re.findall(r" (?:-o|--report) (\S+)", planned):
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


def commands(manifest, *arguments):
    """The jobs that make would run, each as its words."""
    rules = files("aecli.workflow") / "templates/Makefile"
    planned = call(manifest.parent, "make", "-f", rules, "MANIFEST=manifest.csv", "-n", *arguments)
    return [line.split()[1:] for line in planned.splitlines() if line.startswith("aecli ")]


def test_a_study_with_no_target_gets_its_report_and_no_model(manifest):
    manifest.with_name("aecli.toml").write_text("")
    per_specimen = ["acquire", "detect-hits", "label", "extract"]
    assert [job[0] for job in commands(manifest)] == [*per_specimen * 2, "summarize", "export"]


def test_every_later_step_takes_the_filtered_hits(manifest):
    manifest.with_name("sensors.csv").touch()
    manifest.with_name("aecli.toml").write_text(
        '[study]\ntarget = "rock"\nmodels = ["cnn"]\nclusters = true\n'
        '[filter]\nkeep = ["counts > 3"]\n[locate]\nsensors = "sensors.csv"\nvelocity_m_s = 4000\n'
    )
    jobs = commands(manifest)
    readers = {
        folder: {job[0] for job in jobs if f"results/{folder}/a.h5" in job[: job.index("-o")]}
        for folder in ("labelled", "filtered", "events")
    }
    assert readers == {
        "labelled": {"filter"},
        "filtered": {"extract", "locate", "cluster", "train-cnn", "evaluate"},
        "events": {"summarize"},
    }


def test_dropping_the_filter_makes_the_features_stale(manifest, tmp_path):
    config, arguments = manifest.with_name("aecli.toml"), []
    for text in ('[filter]\nkeep = ["counts > 3"]\n', ""):
        config.write_text(text)
        api.plan(tmp_path / "plan", config, api.StudySettings())
        arguments.append((tmp_path / "plan/extract.args").read_text())
    assert arguments[0] != arguments[1]


def test_rules_that_would_pass_over_the_filter_are_refused(manifest, monkeypatch):
    monkeypatch.chdir(manifest.parent)
    manifest.with_name("aecli.toml").write_text('[filter]\nkeep = ["counts > 3"]\n')
    manifest.with_name("Makefile").write_text("%.h5:\n\t$(AECLI) extract @$^ -o $@\n")
    with pytest.raises(api.AecliError, match="no rule for"):
        api.plan("plan", "aecli.toml", api.StudySettings())
    api.init(".", api.InitSettings(force=True))
    assert api.plan("plan", "aecli.toml", api.StudySettings()).optional_steps == ["filter"]


def test_the_report_compares_the_first_label_that_forms_groups(manifest, tmp_path):
    rows = [f"{n},a.csv,{n},{n % 2},{n // 2}" for n in range(4)]
    manifest.write_text("\n".join(["specimen,file,serial,rock,water", *rows]))
    for given, label in [
        ({}, "rock"),
        ({"target": "water"}, "water"),
        ({"by": "serial"}, "serial"),
    ]:
        api.plan(tmp_path, None, api.StudySettings(manifest=manifest, **given))
        assert (tmp_path / "summarize.args").read_text().startswith(f"--by={label}\n")


@pytest.mark.parametrize(
    ("given", "finding"),
    [({"models": ["svm"]}, "does nothing without a target"), ({"by": "rok"}, "Use 'rock'")],
)
def test_a_slip_in_the_study_is_named(manifest, tmp_path, given, finding):
    with pytest.raises(api.UsageError, match=finding):
        api.plan(tmp_path, None, api.StudySettings(manifest=manifest, **given))
