import numpy as np
import pytest

from aecli.cli.app import run
from tests.studies import feature_files, tone_files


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
    return made
