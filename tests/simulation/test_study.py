from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from aecli.errors import AecliError
from aecli.settings.config import load_settings, read_config
from aecli.settings.detect_hits import DetectSettings
from aecli.settings.label import LabelSettings
from aecli.settings.simulate import SimulateSettings
from aecli.simulation.specimens import specimens
from aecli.sources.load_curves import read_load_curve
from aecli.steps.acquire import acquire
from aecli.steps.detect_hits import detect_hits
from aecli.steps.labelling.label import label
from aecli.steps.studies import simulate as step
from aecli.store.hits import HitsFile
from aecli.store.recording import RecordingFile

SAMPLE_DATA = Path(__file__).parents[2] / "sample_data"
TINY = ("--specimens", 1, "--hits", 20)


def files(folder):
    return {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}


def detected(study, file, scratch):
    """The hits of one recording under the study's own config."""
    acquire([study / file], scratch / "recording.h5")
    settings = load_settings(DetectSettings, "detect-hits", study / "aecli.toml")
    detect_hits(scratch / "recording.h5", scratch / "hits.h5", settings)
    with HitsFile(scratch / "hits.h5") as hits:
        return hits.table()


def test_sample_data_is_the_default_study_and_small(tmp_path):
    step.simulate(tmp_path)
    assert files(tmp_path).keys() <= files(SAMPLE_DATA).keys()
    for name in ("manifest.csv", "true_hits.csv", "load/sim_hard_4.csv"):
        tables = (pd.read_csv(folder / name, comment="#") for folder in (tmp_path, SAMPLE_DATA))
        pd.testing.assert_frame_equal(*tables, rtol=1e-3)
    made, kept = (read_config(folder / "aecli.toml") for folder in (tmp_path, SAMPLE_DATA))
    assert {name: kept.get(name, {}) for name in made} == made
    assert sum(path.stat().st_size for path in files(SAMPLE_DATA).values()) < 5e6
    assert pd.read_csv(SAMPLE_DATA / "manifest.csv")["material"].value_counts().min() >= 3


def test_each_isolated_hit_6_db_over_the_threshold_is_found_once(tmp_path):
    true_hits, checked = pd.read_csv(SAMPLE_DATA / "true_hits.csv"), 0
    for row in pd.read_csv(SAMPLE_DATA / "manifest.csv").itertuples():
        hits = detected(SAMPLE_DATA, row.file, tmp_path)
        truth = true_hits[true_hits["specimen"] == row.specimen]
        start, end = truth["time_s"].to_numpy(), truth["end_s"].to_numpy() + 200e-6
        overlaps = (start[:, None] < end) & (start < end[:, None])
        inside = (start[:, None] <= hits["time_s"]) & (hits["time_s"] < end[:, None])
        wanted = (overlaps.sum(axis=1) == 1) & (truth["amplitude_db"] >= 46)
        assert (inside[wanted].sum(axis=1) == 1).all()
        assert inside.any(axis=0).all(), "noise made a hit"
        checked += wanted.sum()
    assert checked > 1000


def test_the_chain_gives_hits_their_true_stage_and_clock(tmp_path):
    detected(SAMPLE_DATA, "recordings/sim_soft_1.flac", tmp_path)
    stages = []
    for settings in (
        LabelSettings(stages=SAMPLE_DATA / "true_stages.csv"),
        LabelSettings(manifest=SAMPLE_DATA / "manifest.csv", align_failure=True),
    ):
        result = label(tmp_path / "hits.h5", tmp_path / "out.h5", settings)
        with HitsFile(tmp_path / "out.h5") as file:
            stages.append(file.table()["stage"])
    assert abs(result.clock_offsets_s["sim_soft_1"]) < 0.005
    assert np.mean(stages[0] == stages[1]) > 0.9


@pytest.mark.parametrize("study", ["demo", "core"])
def test_a_triggered_test_lasts_minutes_and_its_file_keeps_the_time_of_each_record(tmp_path, study):
    settings = SimulateSettings(study=study, specimens=1, hits=20)
    step.simulate(tmp_path, settings)
    specimen = next(specimens(settings))
    assert 120 < specimen.true_stages[-1].start_s < 600
    acquire([tmp_path / f"recordings/{specimen.name}.flac"], tmp_path / "recording.h5")
    with RecordingFile(tmp_path / "recording.h5") as recording:
        assert recording.samples == specimen.samples
        assert [(first, start_s) for first, _, start_s in recording.spans()] == specimen.records


def test_amplitudes_follow_gutenberg_richter_and_the_rate_follows_the_load():
    soft = next(specimens(SimulateSettings(hits=20_000)))
    hits = soft.true_hits
    elastic_db = hits["amplitude_db"][hits["stage"] == "elastic"]
    for cut_db in elastic_db.min() + np.array([0, 6]):
        b_value = 20 * np.log10(np.e) / np.mean(elastic_db[elastic_db >= cut_db] - cut_db)
        assert b_value == pytest.approx(1.3, rel=0.2)
    failure_s = hits["time_s"][hits["amplitude_db"].argmax()]
    aftershock = (hits["time_s"] > failure_s) & (hits["time_s"] < failure_s + 1)
    assert aftershock.mean() == pytest.approx(0.12, abs=0.01)
    counts = np.histogram(hits["time_s"][~aftershock], 20, (0, soft.curve["time_s"][-1]))[0]
    assert np.corrcoef(counts, soft.curve["stress_pa"].reshape(20, -1).mean(axis=1))[0, 1] > 0.9


def test_a_burst_has_its_true_amplitude_also_across_blocks(monkeypatch):
    monkeypatch.setattr("aecli.simulation.specimens._BLOCK_SAMPLES", 100)
    specimen = next(specimens(SimulateSettings(hits=20)))
    signal, hits = specimen.recording.signal, specimen.true_hits
    counts = np.concatenate([block.samples[0] for block in specimen.recording.blocks])
    assert len(counts) == specimen.samples
    firsts, times_s = np.array(specimen.records).T
    record = np.searchsorted(times_s, hits["time_s"]) - 1
    since = (hits["time_s"] - times_s[record]) * signal.sample_rate_hz
    starts = (firsts[record] + since).astype(int)
    peaks_v = np.maximum.reduceat(np.abs(counts), starts) * signal.volts_per_count[0]
    errors_v = peaks_v - 1e-6 * 10 ** (hits["amplitude_db"] / 20)
    assert np.median(np.abs(errors_v)) < 30e-6 and errors_v.min() > -80e-6


def test_classes_overlap_and_specimens_vary():
    hits = pd.read_csv(SAMPLE_DATA / "true_hits.csv")
    soft, medium = (hits[hits["specimen"].str.contains(name)] for name in ("soft", "medium"))
    assert 0.03 < np.mean(soft["frequency_hz"] > medium["frequency_hz"].median()) < 0.4
    means = soft.groupby("specimen")["frequency_hz"].mean()
    assert means.std() > 0.02 * means.mean()


@pytest.mark.parametrize(
    ("study", "target", "rate_hz"),
    [
        ("demo", "material", 5e5),
        ("moisture", "moisture", 1e6),
        ("damage-stage", "stage", 1e6),
        ("brittleness", "brittle_mineral_pct", 192e3),
    ],
)
def test_everything_says_that_it_is_simulated(aecli, tmp_path, study, target, rate_hz):
    folder = tmp_path / "s"
    assert "simulated" in aecli("simulate", folder, "--study", study, *TINY).out
    assert all(b"simulated" in each.read_bytes()[:4096].lower() for each in files(folder).values())
    assert read_config(folder / "aecli.toml")["study"] == {"target": target}
    row = pd.read_csv(folder / "manifest.csv").iloc[0]
    assert read_load_curve(folder / row["load"]).simulated
    assert len(detected(folder, row["file"], tmp_path)["time_s"]) >= 7
    with RecordingFile(tmp_path / "recording.h5") as recording:
        assert recording.simulated and recording.signal.sample_rate_hz == rate_hz


def test_brittleness_has_3571_windows_a_class():
    samples = {}
    for specimen in specimens(SimulateSettings(study="brittleness")):
        assert specimen.samples % 256 == 0
        samples[specimen.label] = samples.get(specimen.label, 0) + specimen.samples
    assert samples == dict.fromkeys(["0", "10", "30", "50"], 3571 * 256)


def test_the_seed_decides_every_byte(aecli, tmp_path):
    contents = []
    for name, seed in zip("abc", (1, 1, 2), strict=True):
        aecli("simulate", tmp_path / name, "--seed", seed, *TINY)
        contents.append({key: path.read_bytes() for key, path in files(tmp_path / name).items()})
    assert contents[0] == contents[1] != contents[2]


@pytest.mark.parametrize("name", ["manifest.csv", "load/sim_hard_1.csv"])
def test_a_users_file_is_not_replaced(aecli, tmp_path, name):
    (tmp_path / "load").mkdir()
    (tmp_path / name).write_text("mine")
    assert "already exists" in aecli("simulate", tmp_path, *TINY, code=1).err
    assert set(tmp_path.rglob("*")) == {tmp_path / "load", tmp_path / name}
    assert (tmp_path / name).read_text() == "mine"


def test_a_full_disk_leaves_nothing(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(step, "write_wav", full)
    with pytest.raises(AecliError, match="disk is full"):
        step.simulate(tmp_path / "new" / "study")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("study", ["demo", "moisture", "damage-stage", "brittleness", "core"])
def test_every_flag_changes_every_study(study):
    def summary(**flags):
        made = list(specimens(SimulateSettings(**{"study": study, "hits": 20} | flags)))
        return len(made), made[0].true_hits["time_s"].tolist()

    assert summary() == summary()
    assert all(summary(**{flag: 30}) != summary() for flag in ("specimens", "hits", "seed"))
