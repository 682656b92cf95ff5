"""The CNN comparison table: the published recipe, and the same with one thing changed."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import aecli

VARIANTS = {
    "the recipe": {},
    "one scale": {"kernels": (64,)},
    "no LSTM": {"lstm": False},
    **{f"attention {name}": {"attention": name} for name in ("se", "cbam", "coordinate", "none")},
    **{f"activation {name}": {"activation": name} for name in ("relu", "elu", "leaky-relu")},
    "trained at -3 dB": {"train_snr_db": -3.0},
}
COLUMNS = ("Accuracy", "Precision", "Recall", "F1", "Matthews", "Accuracy at -3 dB")


def scores(hits: list[Path], settings: aecli.CnnSettings) -> list[float]:
    """Precision, recall and F1 are means over the classes."""
    quick = aecli.EvaluateSettings(forest=False, tsne=False, noise_sweep_db=(-3.0,))
    with tempfile.TemporaryDirectory() as folder:
        aecli.train_cnn(hits, model := Path(folder, "model.h5"), settings)
        (found,) = aecli.evaluate(model, hits, Path(folder, "scores.h5"), quick).models
    means = [np.nan_to_num(found.scores.per_class[k]).mean() for k in ("precision", "recall", "f1")]
    return [found.scores.accuracy, *means, found.scores.matthews, found.noise_sweep["accuracy"][-1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hits", nargs="+", type=Path)
    parser.add_argument("--config", default="configs/brittleness.toml")
    parser.add_argument("--split", default="specimen")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=5)
    given = parser.parse_args()
    simulated = ", on simulated data" * aecli.info(given.hits[0])["simulated"]
    print(f"Mean ± standard deviation over {given.seeds} seeds, split: {given.split}{simulated}\n")
    print(f"| Variant | {' | '.join(COLUMNS)} |\n{'|---' * (len(COLUMNS) + 1)}|")
    for name, change in VARIANTS.items():
        flags, runs = change | {"split": given.split, "epochs": given.epochs}, []
        for seed in range(given.seeds):
            settings = aecli.load_settings(
                aecli.CnnSettings, "train-cnn", given.config, seed=seed, **flags
            )
            runs.append(scores(given.hits, settings))
        cells = (f"{np.mean(column):.3f} ± {np.std(column):.3f}" for column in np.transpose(runs))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
