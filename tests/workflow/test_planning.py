"""What the plan and make's rules make of a study, without running its jobs."""

import re
import subprocess

import pytest

import aecli as api
from aecli.errors import AecliError
from aecli.workflow.problems import in_study_terms
from aecli.workflow.rules import MAKE_RULES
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


def planned(manifest, config=None, **settings):
    if config is not None:
        manifest.with_name("aecli.toml").write_text(config)
    config = manifest.with_name("aecli.toml")
    study = api.load_settings(api.StudySettings, "study", config, **settings)
    return api.plan(manifest.parent / "results/plan", config, study)


def arguments(plan):
    return {job.name: plan.arguments_file(job).read_text() for job in plan.jobs}


def with_columns(manifest, header, a, b=None, separator=","):
    rows = [f"specimen,file,{header}", f"a,a.csv,{a}", f"b,b.csv,{b or ',' * header.count(',')}"]
    if separator != ",":
        rows = [row.replace(",", separator, 2) for row in rows]
    manifest.write_text("\n".join(rows), "utf-8")


def test_make_finds_the_config_beside_any_manifest_and_knows_when_it_is_done(manifest, tmp_path):
    def make(*arguments):
        command = ["make", "-f", MAKE_RULES, f"MANIFEST={manifest}", *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True
        )

    names = re.findall(r"--job (\S+)", make("--dry-run").stdout)
    assert [name for name in names if "train" in name] == [
        "train-svm/specimen-svm",
        "train-mlp/specimen-mlp",  # and no CNN, as tables have no waveforms
    ]
    plan = api.plan(tmp_path / "results/plan", None, api.StudySettings(manifest=manifest))
    assert {job.name for job in plan.stale_jobs(["all"])} < set(names)
    assert make("--question", "features").returncode == 1
    for job in plan.stale_jobs(["features"]):
        (path := tmp_path / "results" / job.outputs[0]).parent.mkdir(exist_ok=True)
        path.touch()
    assert make("--question", "features").returncode == 0
    assert "no specimen 3: the study has 2" in make("specimen", "N=3").stderr


def test_a_study_that_would_end_without_a_score_is_refused(manifest):
    for change, finding in [({"splits": ("none",)}, "no hits left"), ({"models": ()}, "no models")]:
        with pytest.raises(api.UsageError, match=finding):
            planned(manifest, **change)


def test_a_specimen_without_stages_matters_only_if_they_are_the_target(manifest):
    manifest.with_name("stages.csv").write_text("specimen,stage,start_s,end_s\na,early,0,9\n")
    given = arguments(planned(manifest))
    assert ["--stages" in given[f"label/{name}"] for name in "ab"] == [True, False]
    with pytest.raises(api.AecliError, match="has no stages for b"):
        planned(manifest, target="stage")


@pytest.mark.parametrize("rest", ["", "b,b.csv,y,slipped\n"])
def test_a_specimen_that_leaves_the_study_leaves_the_results(manifest, rest):
    results = planned(manifest).results
    (results / "features").mkdir()
    for name in ("a", "b", "mine"):
        (results / f"features/{name}.h5").write_text(name)
    manifest.write_text(f"specimen,file,rock,exclude\na,a.csv,x,\n{rest}")
    given = arguments(planned(manifest))
    assert sorted(path.stem for path in results.glob("features/*.h5")) == ["a", "mine"]
    assert (results / "removed/features/b.h5").read_text() == "b"
    for page in ("summarize", "report", "report/specimen-svm"):
        assert ("--left-out=b: slipped" in given[page]) == bool(rest)


def test_so_do_its_figures_and_the_models_that_an_earlier_run_asked_for(manifest):
    results = planned(manifest, "", target="rock").results
    ours = ["models/specimen-svm.h5", "report.html", "clusters.pdf", "figures/b-overview.pdf"]
    for file in [*ours, "models/mine.h5", "figures/a-overview.pdf"]:
        (results / file).parent.mkdir(exist_ok=True)
        (results / file).touch()
    planned(manifest)
    assert not (results / "removed").exists()
    with_columns(manifest, "rock,exclude", "x,", "y,slipped")
    planned(manifest)
    removed = results / "removed"
    assert {path.relative_to(removed).as_posix() for path in removed.rglob("*.*")} == set(ours)


@pytest.mark.parametrize("header", ["Excluded", "Exclude?", "exclusion reason"])
def test_exclude_may_be_spelt_otherwise(manifest, header):
    with_columns(manifest, header, "no", "slipped")
    assert planned(manifest, "").specimens == ["a"]


@pytest.mark.parametrize("header", ["run", "acquire_run", "detect_hits_threshold_db"])
def test_a_label_that_looks_like_a_setting_is_warned_of(manifest, header, caplog):
    with_columns(manifest, header, "2", "1")
    planned(manifest, "")
    assert f"{header} is only a label" in caplog.text


def test_the_target_of_a_model_serves_the_study(manifest):
    plan = planned(manifest, '[train-svm]\ntarget = "rock"\n', models=("svm",))
    assert plan.job_named("train-svm/specimen-svm")


def test_every_later_step_takes_the_filtered_hits(manifest):
    manifest.with_name("sensors.csv").touch()
    plan = planned(
        manifest,
        '[study]\ntarget = "rock"\nmodels = ["cnn"]\nclusters = true\n'
        '[filter]\nkeep = ["counts > 3"]\n[locate]\nsensors = "sensors.csv"\nvelocity_m_s = 4000\n',
    )
    readers = {
        folder: {job.command for job in plan.stale_jobs(["all"]) if f"{folder}/a.h5" in job.inputs}
        for folder in ("labelled", "filtered", "events", "tensors")
    }
    assert readers == {
        "labelled": {"filter"},
        "filtered": {"extract", "locate", "cluster", "train-cnn", "evaluate"},
        "events": {"moment-tensors"},
        "tensors": {"summarize"},
    }


@pytest.mark.parametrize(
    ("header", "cell", "changed", "flags"),
    [
        ("acquire.run", "2.0", ["acquire/a"], "--run=2"),
        ("Detect_Hits.threshold-db", "45", ["detect-hits/a"], "--threshold-db=45.0"),
        ("extract.convention", "Vallen", ["extract/a"], "--convention=vallen"),
        ("acquire.one_clock", "yes", ["acquire/a"], "--one-clock"),
        (
            "acquire.unit",
            "time=ms; duration=us",
            ["acquire/a"],
            "--unit=time=ms --unit=duration=us",
        ),
        (
            "filter.keep",
            '"channel in 1,2; counts > 1"',
            ["filter/a", "extract/a", "view/hits/a", "view/study"],
            "1,2' '--keep=",
        ),
        ("exclude", "no", [], ""),
        ("acquire.run", "-", [], ""),
    ],
)
def test_a_cell_changes_the_jobs_of_its_specimen_alone(manifest, header, cell, changed, flags):
    with_columns(manifest, header, "")
    before = arguments(planned(manifest, ""))
    with_columns(manifest, header, cell)
    after = arguments(planned(manifest))
    differing = [name for name in after if after[name] != before.get(name) and name != "cluster"]
    assert differing == changed
    assert all(flags in after[name] for name in changed[:1])


def test_a_cell_beats_the_config_but_adds_to_its_conditions(manifest):
    with_columns(manifest, "filter.keep,detect-hits.threshold_v", "channel != 3,0.01")
    config = '[filter]\nkeep = ["counts > 3"]\n[detect-hits]\nthreshold_db = 40\n'
    given = arguments(planned(manifest, config))
    assert "'--keep=counts > 3' '--keep=channel != 3'" in given["filter/a"]
    assert "--keep" not in given["filter/b"] and "counts > 3" in given["filter/b"]
    assert ["threshold_db" in given[f"detect-hits/{name}"] for name in "ab"] == [False, True]


def test_a_point_in_a_cell_never_parts_thousands(manifest):
    with_columns(manifest, "water;label.clock_offset_s", "1,5;3.125", "2,5;", separator=";")
    with pytest.raises(api.UsageError, match="can be read in two ways"):
        planned(manifest, "")


def test_a_cell_may_have_a_decimal_comma(manifest):
    with_columns(manifest, "acquire.gain_db", "−0,25", "1.5", separator=";")
    given = arguments(planned(manifest, ""))
    assert "--gain-db=-0.25" in given["acquire/a"] and "--gain-db=1.5" in given["acquire/b"]


@pytest.mark.parametrize(
    ("header", "cell", "message"),
    [
        ("clock_offset_s", "1", "Name it label.clock_offset_s"),
        ("lable.clock_offset_s", "1", "names no step. Use 'label.clock_offset_s'"),
        ("water.content", "1", "If it is a label, drop the dot"),
        ("label.clock_ofset_s", "1", "no setting of label. Use 'clock_offset_s'"),
        ("train-svm.c", "1", r"Set c under \[train-svm\]"),
        ("label.load", "x.csv", "Use the column load"),
        ("Clock offset (s)", "1", "Name it label.clock_offset_s"),
        ("detect-hits.sta_us", "20", "does nothing without detect-hits.method = sta-lta"),
        ("filter.recode", "wet", "filter.recode cannot be 'wet'"),
        ("label.clock_offset_s", '"3,125"', "can be read in two ways. Write 3125, or 3,1250"),
        ("acquire.run", "1.5", "acquire.run of a cannot be '1.5'. Write a whole number"),
        ("acquire.run", "0", "in the row of a, acquire.run cannot be 0"),
        ("label.clock_offset_s", "3 s", "with no unit"),
        ("label.control", "lode", "Use 'load'"),
        ("acquire.one_clock", "perhaps", "Write yes or no"),
        ("filter.keep", "loud", "'loud' is not a condition"),
        ("acquire.run,acquire.join", "1,time", "acquire.run and acquire.join are both set"),
        ("locate.event_window_us", "5", "cells for locate, but no sensors"),
    ],
)
def test_a_slip_in_the_manifest_stops_the_plan(manifest, header, cell, message):
    with_columns(manifest, header, cell)
    with pytest.raises(api.UsageError, match=message) as caught:
        planned(manifest, "")
    assert not (manifest.parent / "results").exists() and caught.value.file


def test_all_slips_are_told_at_once(manifest):
    with_columns(manifest, "acquire.run,label.tolerence", "x,", "y,")
    with pytest.raises(api.UsageError, match=r"(?s)3 things.*tolerence.*of a .*of b "):
        planned(manifest, "")


def test_a_study_with_no_specimen_left_is_refused(manifest):
    with_columns(manifest, "exclude", "broke", "lost")
    with pytest.raises(api.UsageError, match="excludes every specimen"):
        planned(manifest, "")
    manifest.write_text("specimen,file\na,elsewhere/a.csv\n")
    with pytest.raises(AecliError, match="none of its files exists"):
        planned(manifest)


@pytest.mark.parametrize(
    ("command", "told", "in_a_study"),
    [
        ("label", "Give --clock-offset-s -0.3", "Give label.clock_offset_s = -0.3"),
        ("label", "Give --no-find-stages, or", "Give label.find_stages = false, or"),
        ("label", "Give --run N or --join time", "Give acquire.run = N or acquire.join = time"),
        ("label", "Name it with --column load=3", "Name it with label.column = load=3"),
        ("label", "in: --unit a=U (s) --unit b=U (N)", "in: label.unit = a=U (s); b=U (N)"),
        ("locate", "Give --sensors too", "Give the column sensors too"),
        ("train-svm", "Give --allow-mismatch too", "Give [train-svm] allow_mismatch = true too"),
        ("train-mlp", "Give --split blocks", "Give [study] splits = blocks"),
        ("train-mlp", "Name fewer --features", "Name fewer [select] features"),
        ("acquire", "my--run.csv is not --help", "my--run.csv is not --help"),
    ],
)
def test_a_remedy_names_cells_and_keys(command, told, in_a_study):
    assert in_study_terms(told, command) == in_a_study


def test_the_rules_of_release_0_2_0_stop_with_the_upgrade_step(manifest):
    """Both take the jobs from what `plan` gives them, in these ways."""
    manifest.with_name("Makefile").write_text(
        "PLANNED := $(shell aecli plan -o results/plan --config aecli.toml)\n"
        "ifeq ($(PLANNED),)\n$(error the study could not be planned)\nendif\nall:\n"
    )
    made = subprocess.run("make", cwd=manifest.parent, env=ENVIRONMENT, capture_output=True)
    assert made.returncode and b"aecli init . --force" in made.stderr
    with pytest.raises(api.UsageError, match=r"aecli init \. --force"):
        assert planned(manifest).optional_steps
    api.init(manifest.parent, api.InitSettings(force=True))
    assert "--job extract/b" in call(manifest.parent, "make", "-n")
    assert "PLANNED" in manifest.with_name("Makefile.old").read_text()


def test_the_report_compares_the_first_label_that_forms_groups(manifest):
    rows = [f"{n},a.csv,{n},{n % 2},{n // 2}" for n in range(4)]
    manifest.write_text("\n".join(["specimen,file,serial,rock,water", *rows]))
    for given, label in [
        ({}, "rock"),
        ({"target": "water"}, "water"),
        ({"by": "serial"}, "serial"),
    ]:
        assert arguments(planned(manifest, "", **given))["summarize"].startswith(f"--by={label} ")


def test_a_slip_in_the_study_is_named(manifest):
    with pytest.raises(api.UsageError, match="Use 'rock'"):
        planned(manifest, by="rok")
    with pytest.raises(api.UsageError, match="without a target"):
        planned(manifest, "", models=["svm"])
