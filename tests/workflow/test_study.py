"""The files that `init` writes, run by the real make and Snakemake on a simulated study."""

import re
import shutil
import tomllib

import pytest

import aecli as api
from aecli.settings.commands import CHAIN, settings_class
from aecli.workflow.config_template import config_template
from aecli.workflow.plan import Plan
from tests.conftest import ROOT
from tests.shell import call

CONFIG = """
[study]
target = "material"
clusters = true
[filter]
keep = ["counts >= 2"]
[detect-hits]
threshold_db = 40
hdt_us = 200
[train-mlp]
epochs = 5
[train-cnn]
epochs = 1
[evaluate]
tsne = false
"""
AWKWARD = "岩 $(touch hacked) 'a' #1"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Four specimens, one with an awkward name and file, taken to a report by make."""
    folder = tmp_path_factory.mktemp("a study")
    api.simulate(folder, api.SimulateSettings(specimens=2, hits=40))
    (folder / "recordings/sim_soft_1.flac").rename(folder / f"recordings/{AWKWARD}.flac")
    rows = (folder / "manifest.csv").read_text().splitlines(keepends=True)
    text = "".join(row for row in rows if "medium" not in row).replace("sim_soft_1", AWKWARD, 2)
    (folder / "manifest.csv").write_text(text, "utf-8")
    (folder / "aecli.toml").write_text(CONFIG)
    api.init(folder)
    printed = call(folder, "make", "-j2").splitlines()
    assert "results/report.html" in printed[-1]
    jobs = Plan.read(folder / "results/plan").needed_jobs(["all"])
    counted = [line for line in printed if line.startswith("[")]
    assert len(counted) == len({job.specimen or job.command for job in jobs})
    assert counted[-1].startswith(f"[{len(jobs)}/{len(jobs)}]")
    assert (
        sum(line.startswith("  Always predicting the most common class") for line in printed) == 3
    )
    assert "The data is simulated: these scores say nothing about rock." in printed
    return folder


def stale(folder):
    """The commands that make would run."""
    return sorted(re.findall(r"--job ([\w-]+)", call(folder, "make", "--dry-run")))


@pytest.fixture
def copy(study, tmp_path):
    """The study, put back as it was after the test, with the times of its files."""
    shutil.copytree(study, tmp_path / "kept")
    yield study
    shutil.rmtree(study)
    shutil.copytree(tmp_path / "kept", study)


def test_make_ends_in_a_report_and_names_stay_text(study):
    assert "simulated" in (study / "results/report.html").read_text("utf-8").lower()
    facts = api.info(study / "results/models/specimen-cnn.h5")
    assert AWKWARD in facts["train_specimens"] + facts["test_specimens"]
    assert AWKWARD in api.read_table(study / "results/summary.h5").specimen.tolist()
    assert api.read_table(study / "results/clusters.h5").counts.min() >= 2
    assert len(list(study.glob("results/figures/*-overview.pdf"))) == 5  # one is of the whole study
    assert not list(study.rglob("hacked"))
    assert stale(study) == []


def test_a_changed_setting_reruns_only_what_it_affects(copy):
    (copy / "aecli.toml").write_text(CONFIG + "# a comment\n[train-svm]\nseed = 0\n")
    assert stale(copy) == []
    (copy / "aecli.toml").write_text(CONFIG.replace("epochs = 5", "epochs = 6"))
    assert stale(copy) == ["evaluate", "report", "report", "train-mlp"]


def test_a_changed_specimen_reruns_only_its_own_jobs(copy):
    learning = ["evaluate", "report"] * 3 + [
        "report",
        "select",
        "train-cnn",
        "train-mlp",
        "train-svm",
    ]
    learning += ["filter", "summarize", "export", "cluster", "plot"]
    (copy / "load/sim_hard_1.csv").touch()
    assert stale(copy) == sorted([*learning, "label", "extract"])
    (copy / "recordings/sim_hard_1.flac").touch()
    assert stale(copy) == sorted([*learning, "acquire", "detect-hits", "label", "extract"])


def test_snakemake_gives_the_same_numbers(study):
    call(study, "snakemake", "--cores", "2", "--config", "out=by_snakemake")
    summaries = [(study / out / "summary.csv").read_bytes() for out in ("results", "by_snakemake")]
    assert summaries[0] == summaries[1] and (study / "by_snakemake/clusters.pdf").exists()
    for kind in ("svm", "mlp", "cnn"):
        exported = []
        for out in ("results", "by_snakemake"):
            api.export(study / out / f"evaluations/specimen-{kind}.h5", study / "scores.csv")
            exported.append((study / "scores.csv").read_text("utf-8"))
        assert exported[0] == exported[1]
        assert "probability_hard" in exported[0]


def test_init_keeps_what_is_there(aecli, tmp_path):
    for name in ("manifest.csv", "aecli.toml", "Makefile"):
        (tmp_path / name).write_text("mine")
    aecli("init", tmp_path)
    assert (tmp_path / "Makefile").read_text() == "mine"
    aecli("init", tmp_path, "--force")
    kept = [path.name for path in tmp_path.iterdir() if path.is_file() and path.stat().st_size == 4]
    assert sorted(kept) == ["Makefile.old", "aecli.toml", "manifest.csv"]


def test_a_slip_in_any_table_stops_the_plan(aecli, tmp_path):
    (tmp_path / "c.toml").write_text("[train-cnn]\nepoch = 3\n")
    message = aecli("plan", "-o", tmp_path / "plan", "--config", tmp_path / "c.toml", code=2).err
    assert "[train-cnn] has no setting 'epoch'. Use 'epochs'" in message


def test_the_commented_config_shows_the_true_defaults(tmp_path):
    chosen = {"detect-hits": {"threshold_db": 40, "hdt_us": 200}}
    assert {k: v for k, v in tomllib.loads(config_template(chosen)).items() if v} == chosen
    uncommented = re.sub(r"^# (\w+ = [^…{\n]+)$", r"\1", config_template(), flags=re.MULTILINE)
    assert "hlt_us = 0.0\n" in uncommented
    (tmp_path / "c.toml").write_text(uncommented, "utf-8")
    for name in CHAIN:
        kind = settings_class(name)
        assert api.load_settings(kind, name, tmp_path / "c.toml") == kind()


@pytest.mark.parametrize("recipe", ["moisture", "damage-stage", "brittleness"])
def test_each_recipe_plans_both_splits(aecli, tmp_path, recipe):
    config, manifest = ROOT / f"configs/{recipe}.toml", ROOT / "sample_data/manifest.csv"
    aecli("plan", "-o", tmp_path, "--config", config, "--manifest", manifest)
    runs = [job.key for job in Plan.read(tmp_path).jobs if job.command == "evaluate"]
    assert [run.partition("-")[0] for run in runs] == ["specimen", "random"]


def test_the_pla_tables_can_be_rebuilt_from_the_public_files(data):
    from benchmarks.pla_tables import tables

    for name, text in tables(data / "pla-tension").items():
        assert text == (data / "pla-tension" / name).read_text()
