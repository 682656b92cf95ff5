from itertools import product

import numpy as np
import pytest

from aecli.cli.app import run
from tests.studies import feature_files, tone_files


def write_breaks(folder):
    """Simulated records of twelve sources in a 100 mm cube, with a sensor at each corner."""
    rng = np.random.default_rng(0)
    sensors, sources = np.array([*product((0, 100), repeat=3)]), rng.uniform(10, 90, (12, 3))
    for name, key, places in (("sensors", "channel", sensors), ("sources", "event", sources)):
        rows = np.c_[np.arange(len(places)) + 1, places]
        header = f"{key},x_mm,y_mm,z_mm"
        np.savetxt(folder / f"{name}.csv", rows, "%g", ",", header=header, comments="")
    onsets_us = 30 + np.linalg.norm(sources[:, None] - sensors, axis=2) / 5  # at 5,000 m/s
    since_us = np.maximum(np.arange(1024) / 10 - onsets_us[..., None], 0)
    volts = 1e-2 * np.sin(3 * since_us) * np.exp(-since_us / 20)
    np.save(folder / "breaks.npy", (volts + rng.normal(0, 1e-5, volts.shape)).astype("f4"))


@pytest.fixture(scope="session")
def commands(tmp_path_factory):
    """For every writing command: its arguments without -o, and an output that it has made."""
    folder = tmp_path_factory.mktemp("chain")
    volts = np.random.default_rng(0).normal(0, 5e-6, 200_000)
    for start in range(1000, 199_000, 4000):
        volts[start : start + 200] += 2e-3 * np.sin(np.arange(200)) * np.hanning(200)
    np.save(folder / "signal.npy", volts)
    (folder / "manifest.csv").write_text("specimen,file,rock\nsignal,signal.npy,granite\n")
    features, tones = feature_files(folder, specimens=3, hits=20), tone_files(folder, hits=8)
    made, rock = {}, ["--target", "rock"]

    def make(name, *arguments, suffix=".h5"):
        output = folder / (name + suffix)
        made[name] = (list(map(str, arguments)), output)
        assert run([*made[name][0], "-o", str(output)]) == 0
        return output

    recording = make("acquire", "acquire", folder / "signal.npy", "--sample-rate-hz", 1e6)
    hits = make("detect-hits", "detect-hits", recording, "--threshold-db", 45)
    make("label", "label", hits, "--manifest", folder / "manifest.csv")
    table = make("extract", "extract", hits)
    make("select", "select", *features, *rock)
    model = make("train-svm", "train-svm", *features, *rock, "--c", 1, "--gamma", 1)
    make("train-mlp", "train-mlp", *features, *rock, "--epochs", 2)
    make("train-cnn", "train-cnn", *tones, "--target", "pitch", "--epochs", 1)
    scores = make("evaluate", "evaluate", model, *features, "--no-forest")
    make("predict", "predict", model, *features)
    make("report", "report", scores, suffix=".html")
    make("plot", "plot", recording, suffix=".png")
    make("export-csv", "export", table, suffix=".csv")
    make("export-wav", "export", recording, suffix=".wav")
    make("export-npy", "export", recording, suffix=".npy")
    make("export-parquet", "export", table, suffix=".parquet")
    make("export-npz", "export", hits, suffix=".npz")
    make("filter", "filter", hits, "--keep", "time_s > 0.05")
    make("summarize", "summarize", *features, "--by", "rock")
    make("cluster", "cluster", *features[:4], "--clusters", 2)

    rows = (f"{time_s},{time_s % 7}\n" for time_s in np.random.default_rng(0).permutation(5000))
    (folder / "unsorted.csv").write_text("time_s,counts\n" + "".join(rows))
    make("acquire-unsorted", "acquire", folder / "unsorted.csv", "--one-clock")

    write_breaks(folder)
    sensors = ["--sensors", folder / "sensors.csv"]
    breaks = make("acquire-breaks", "acquire", folder / "breaks.npy", "--sample-rate-hz", 1e7)
    picks = make("pick", "pick", breaks)
    make("calibrate", "calibrate", picks, *sensors, "--sources", folder / "sources.csv")
    events = make("locate", "locate", picks, *sensors, "--velocity-m-s", 5000)
    make("moment-tensors", "moment-tensors", events)
    make("view", "view", events, suffix=".html")
    make("filter-events", "filter", events, "--keep", "x_m > 0.03")
    make("export-vtp", "export", events, suffix=".vtp")
    return made
