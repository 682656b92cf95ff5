"""A folder of files to its report: see what failed, correct a cell, and run again."""

import multiprocessing
import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import psutil
import pytest

import aecli as api
from aecli.cli import terminal
from aecli.cli.study_runner import _JobLines, _Scheduler
from aecli.workflow.plan import Plan
from aecli.workflow.problems import noted_problem
from tests.shell import ENVIRONMENT, call

HITS = "time_s,amplitude_db,counts\n1,50,3\n2,60,9\n"
CURVE = "Time (s),Load (kN),Energy (J)\n0,0,0\n1,5,1\n2,9,2\n"


def drafted(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    api.init(folder)
    rows = pd.read_csv(folder / "manifest.csv", dtype=str, keep_default_na=False)
    return {row.specimen: (row.file, row.load) for row in rows.itertuples()}


def test_init_pairs_files_by_name_and_says_what_is_left(tmp_path, caplog):
    caplog.set_level("INFO")
    files = {"ae/S1_hits.csv": HITS, "press/s-01.csv": CURVE, "ae/S10.wav": "x", "notes.txt": "x"}
    files |= {"ae/S2.wav": "x", "press/S2_load.tdms": "x", "press/S1_1.csv": CURVE}
    files |= {"results/old.wav": "x", "results/plan/acquire/S1.args": "", "ae/._S1.wav": "x"}
    assert drafted(tmp_path, files | {"S10.txt": "Cracked at 12 kN."}) == {
        "S1": ("ae/S1_hits.csv", "press/s-01.csv"),
        "S2": ("ae/S2.wav", "press/S2_load.tdms"),
        "S10": ("ae/S10.wav", ""),
    }
    for told in ("fits the name of S10.", "load curve press/S1_1.csv", "notes.txt"):
        assert told in caplog.text


def test_init_tells_like_names_apart_by_their_folders(tmp_path):
    files = {f"{group}/1/{name}": text for group in ("dry", "wet") for name, text in
             (("hits.csv", HITS), ("load.csv", CURVE))}  # fmt: skip
    assert drafted(tmp_path, files) == {
        "dry_1": ("dry/1/hits.csv", "dry/1/load.csv"),
        "wet_1": ("wet/1/hits.csv", "wet/1/load.csv"),
    }


def test_init_keeps_a_minus_sign_that_begins_a_name(tmp_path):
    names = ["a/-5C.wav", "a/5C.wav", "a/ae-7.wav"]
    rows = drafted(tmp_path, dict.fromkeys(names, "x") | {"a/-5C.csv": CURVE})
    assert rows == {"'-5C": (names[0], "a/-5C.csv"), "5C": (names[1], ""), "7": (names[2], "")}


def test_init_takes_a_folder_of_lecroy_traces_for_one_specimen(tmp_path):
    names = [f"S1/C{channel}Trace0000{shot}.trc" for channel in (1, 2) for shot in (0, 1)]
    names += ["more/C1dry00000.trc", "more/C1wet00000.trc"]
    rows = drafted(tmp_path, dict.fromkeys(names, "x"))
    assert sorted(file for file, _ in rows.values()) == ["S1", *names[-2:]]


def test_init_does_not_choose_between_two_curves(tmp_path):
    files = {"a.wav": "x", "monday/a.csv": CURVE, "tuesday/a.csv": CURVE}
    assert drafted(tmp_path, files) == {"a": ("a.wav", "")}


@pytest.mark.parametrize(
    "names",
    [
        ["F_-10C.wav", "F_10C.csv"],
        ["-10C.wav", "10C.csv"],
        ["H_1.05.wav", "H_1.5.csv"],
        ["granite/ae/S1.wav", "marble/press/S1.csv", "marble/ae/S2.wav"],
        ["granite/S1.wav", "S2.wav", "marble/S1.csv", "S3.csv"],
    ],
)
def test_init_does_not_pair_other_specimens(tmp_path, names):
    rows = drafted(tmp_path, dict.fromkeys(names, CURVE))
    assert {load for _, load in rows.values()} == {""}


def test_init_keeps_a_test_whose_pridb_was_reused_for_the_next(tmp_path, data):
    for file in [
        *(data / "pla-tension/Datos_EA/P0_2").iterdir(),
        data / "pla-awkward/ae/P0_3.pridb",
    ]:
        (tmp_path / file.name).write_bytes(file.read_bytes())
    assert drafted(tmp_path, {}) == {"P0_2": ("P0_2.tradb", ""), "P0_3": ("P0_3.pridb", "")}


def test_init_finds_the_measured_specimens(tmp_path, data):
    (tmp_path / "pla").symlink_to(data / "pla-tension")
    truth = pd.read_csv(data / "pla-tension/manifest.csv")
    assert drafted(tmp_path, {}) == {
        row.specimen: (f"pla/{row.file}", f"pla/{row.load}") for row in truth.itertuples()
    }


@pytest.fixture
def study(tmp_path):
    """Four hit tables. The clock of b restarts, and c's file is not there."""
    random = np.random.default_rng(0)
    for name in "abd":
        time_s = np.sort(random.uniform(0, 100, (2 if name == "b" else 1, 60))).ravel()
        hits = {"time_s": time_s, "channel": random.integers(1, 3, len(time_s))}
        hits["amplitude_db"] = 40 + random.exponential(8, len(time_s))
        pd.DataFrame(hits).to_csv(tmp_path / f"{name}.csv", index=False)
    write_manifest(tmp_path, "", "", "")
    api.init(tmp_path)
    return tmp_path


def write_manifest(folder, run, reason, keep):
    rows = ["a,a.csv,,,", f"b,b.csv,{run},,", f"c,c.csv,,{reason},", f"d,d.csv,,,{keep}"]
    text = "\n".join(["specimen,file,acquire.run,exclude,filter.keep", *rows])
    (folder / "manifest.csv").write_text(text)


def failed(folder, *command):
    result = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
    assert result.returncode
    problems = " ".join(result.stderr.rpartition("2 problems to mend:")[2].split())
    assert "b, at acquire: b.csv:" in problems and "acquire.run = N" in problems
    assert "c, at acquire: c.csv: no such file. Check the path. See its cell under file" in problems
    assert "--run" not in problems
    assert sorted(path.stem for path in folder.glob("results/features/*.h5")) == ["a", "d"]
    return result


def test_one_run_names_all_problems_and_the_next_redoes_only_their_specimens(study):
    failed(study, "make")
    page = (study / "results/study.html").read_text("utf-8")
    assert "lacks 2 specimens" in page and "It failed at acquire: no such file" in page
    assert not (study / "results/summary.csv").exists()  # it could not say what it lacks
    assert "Hits" in (study / "results/logs/a.log").read_text("utf-8")

    kept = [*study.glob("results/*/a.h5"), *study.glob("results/figures/a-*.pdf")]
    before = [path.stat().st_mtime_ns for path in kept]
    write_manifest(study, "2", "<b>lost</b>", "channel != 2")
    assert re.findall(r"\] d +(.*)", call(study, "make", "-j2")) == ["filter, extract"]
    assert len(kept) > 4 and [path.stat().st_mtime_ns for path in kept] == before
    hits = api.read_table(study / "results/summary.h5").set_index("specimen").hits
    assert hits.to_dict() == {"a": 60, "b": 60, "d": sum(pd.read_csv(study / "d.csv").channel == 1)}
    page = (study / "results/study.html").read_text("utf-8")
    assert "lacks 1 specimen " in page and "&lt;b&gt;lost" in page and "specimen-1-overview" in page
    call(study, "make", "--question")
    links = set(re.findall('href="([^#].*?)"', page))
    assert links == set(Plan.read(study / "results/plan").goals["view"]) and len(links) == 4


def test_a_specimen_that_cannot_be_located_still_joins_the_clusters(study):
    rows = ["specimen,file,sensors,locate.velocity_m_s", "a,a.csv,typo.csv,5000", "d,d.csv,,"]
    (study / "manifest.csv").write_text("\n".join(rows))
    subprocess.run(["make", "CLUSTERS=yes"], cwd=study, env=ENVIRONMENT, capture_output=True)
    assert "features/a.h5" in (study / "results/logs/study/cluster.log").read_text("utf-8")


def test_snakemake_too_tries_every_specimen_and_ends_with_the_list(study):
    failed(study, "snakemake", "--cores", "1", "features")


def test_a_rule_of_the_user_may_depend_on_a_result(study):
    with (study / "Makefile").open("a") as rules:
        rules.write("\nmine.h5: results/hits/a.h5\n\tcp $< $@\n")
    assert len(call(study, "make", "mine.h5").splitlines()) == 3
    assert api.info(study / "mine.h5")["hits"] == 60


@pytest.mark.skipif(sys.platform != "linux", reason="needs a named pipe")
@pytest.mark.parametrize("victim", ["worker", "run"])
def test_a_killed_job_is_one_problem_and_a_stopped_run_leaves_no_worker(study, victim):
    write_manifest(study, "2", "lost", "")
    call(study, "make", "count")
    (arguments := study / "results/plan/acquire/a.args").unlink()
    os.mkfifo(arguments)  # the job waits on it
    command = ["aecli", "run", "results/plan", "features"]
    run = psutil.Popen(command, cwd=study, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True)
    with arguments.open("w"):
        (worker,) = [each for each in run.children() if "spawn_main" in str(each.cmdline())]
        worker.kill() if victim == "worker" else run.terminate()
        told = run.communicate()[1]
    assert not worker.is_running() and run.returncode == (1 if victim == "worker" else 143)
    assert ("a, at acquire:\n  its process was killed" in told) == (victim == "worker")
    assert (study / "results/features/d.h5").exists() == (victim == "worker")


@pytest.mark.parametrize("out", ["a b", "a$$b", "a;b", "it's", "5%"])
def test_make_refuses_a_folder_of_results_whose_name_it_would_misread(study, out):
    before = sorted(study.iterdir())
    command = ["make", f"OUT={out}"]
    result = subprocess.run(command, cwd=study, env=ENVIRONMENT, capture_output=True, text=True)
    assert "OUT may not contain" in result.stderr and sorted(study.iterdir()) == before


def test_a_damaged_result_and_a_worker_killed_between_jobs_stop_only_one_job(aecli, study):
    aecli("plan", "--config", study / "aecli.toml", "-o", study / "results/plan")
    plan = Plan.read(study / "results/plan")
    job = plan.job_named("extract/a")
    (damaged := plan.results / job.inputs[0]).parent.mkdir()
    api.acquire(study / "a.csv", damaged)
    damaged.write_bytes(damaged.read_bytes()[:-500])
    scheduler = _Scheduler(plan, [job], 1)
    scheduler._free.append(multiprocessing.Pipe()[0])  # its other end is closed
    with terminal.attached():
        assert scheduler.run() == [job]
    assert noted_problem(plan, job).remedy.startswith("Delete this file")


def test_a_specimen_with_the_name_of_a_command_has_its_own_line(tmp_path, capsys):
    (tmp_path / "manifest.csv").write_text("specimen,file\nsummarize,a.csv")
    (tmp_path / "a.csv").write_text(HITS)
    settings = api.StudySettings(manifest=tmp_path / "manifest.csv")
    jobs = api.plan(tmp_path / "plan", None, settings).needed_jobs(["summary"])
    progress = _JobLines(jobs)
    for job in jobs:
        progress.add(job, "")
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()] == [
        "[4/6] summarize acquire, detect-hits, label, extract",
        "[5/6] summarize",
        "[6/6] export",
    ]
