"""The default models on the PLA tension tests, in five folds of whole specimens."""

import argparse
import logging
import os
import tempfile
from dataclasses import astuple
from pathlib import Path

import aecli
from aecli.records.learning import Evaluation
from aecli.records.signals import Hits, HitSource
from aecli.settings.acquire import TableSettings
from aecli.sources.manifest import read_manifest
from aecli.store.hits import write_hits

# By name: the folder of its features, its target, and an alarm to replay.
ROWS = {
    "curve": ("curve", "stage", "predicted == yield"),
    "author": ("author", "stage", None),
    "share": ("curve", "load_share", "predicted > 0.8"),
    "slower": ("slower", "stage", None),
}
MODELS = {"svm": (aecli.train_svm, aecli.SvmSettings), "mlp": (aecli.train_mlp, aecli.MlpSettings)}
SLOWER = 10


def prepare(data: Path, folder: Path, by_author: bool) -> None:
    """Labelled hits and features, with the stages of stages.csv or of the aligned load curves."""
    manifest, has_load = data / "manifest.csv", (data / "stages.csv").exists()
    reading = aecli.AcquireSettings(sample_rate_hz=None if has_load else 10e6)
    stages = data / "stages.csv" if has_load and by_author else None
    labels = aecli.LabelSettings(manifest=manifest, stages=stages, align_failure=has_load)
    for row in read_manifest(manifest, TableSettings()):
        raw, hits, features = (
            folder / k / f"{row.specimen}.h5" for k in ("raw", "hits", "features")
        )
        aecli.acquire(row.file, raw, reading)
        aecli.label(raw, hits, labels)
        aecli.extract(hits, features)


def slow_down(source: Path, folder: Path) -> None:
    """The same hits and labels at ten times their times. Each keeps its event."""
    from aecli.events.grouping import event_numbers

    for path in sorted(source.glob("hits/*.h5")):
        with aecli.HitsFile(path) as file:
            table, waveforms = file.table(), file.waveforms(slice(None))
            table |= {"event": event_numbers(table) + 1, "time_s": SLOWER * table["time_s"]}
            slower = HitSource(file.meta, [Hits(table, waveforms)])
            write_hits(folder / "hits" / path.name, "hits", slower, file.history)
        aecli.extract(folder / "hits" / path.name, folder / "features" / path.name)


def cross_validated(kind: str, folder: Path, target: str, alarm: str | None) -> Evaluation:
    train, settings = MODELS[kind]
    files, model = sorted(folder.glob("features/*.h5")), folder / f"{kind}-{target}.h5"
    train(files, model, settings(target=target))
    folds = aecli.EvaluateSettings(
        folds=5, forest=False, importance=False, alarm=(alarm,) if alarm else ()
    )
    return aecli.evaluate(model, files, model.with_suffix(".scores.h5"), folds).models[0]


def cells(found: Evaluation) -> list[str]:
    scores, (name, mean, *_) = found.scores, found.score_names
    baselines = {key: f"{each[name]:.3f}" for key, each in found.baselines.items()}
    remarks = zip(found.specimens["specimen"], found.specimens["remark"], strict=True)
    return [
        "{:.3f} ({:.3f} to {:.3f})".format(scores[name], *scores.intervals[name]),
        f"{scores[mean]:.3f}",
        baselines["clock_and_count"],
        "{:.3f} ({:.3f} to {:.3f})".format(*astuple(found.leads["clock_and_count"])),
        baselines["without_history"],
        baselines["elapsed_time"],
        "" if found.classes else f"{scores.coverage:.3f}",
        ", ".join(f"{specimen} {remark}" for specimen, remark in remarks if remark),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.getenv("AECLI_TEST_DATA", "../shared/data"))
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--keep", type=Path, help="a folder for the files, which a next run reuses")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    heads = ["Row", "Model", "Score (95 % interval)", "Mean over specimens", "Clock and count"]
    heads += ["Lead over that", "Without history", "Elapsed time alone", "Coverage", "Named"]
    print(f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    with tempfile.TemporaryDirectory() as scratch:
        root, warnings = given.keep or Path(scratch), []
        for name in ("curve", "author"):
            if not (root / name).exists():
                prepare(given.data / "pla-tension", root / name, by_author=name == "author")
        if "slower" in given.rows and not (root / "slower").exists():
            slow_down(root / "curve", root / "slower")
        for row in given.rows:
            for kind in given.models:
                folder, target, alarm = ROWS[row]
                found = cross_validated(kind, root / folder, target, alarm)
                print(f"| {row} | {kind.upper()} | {' | '.join(cells(found))} |", flush=True)
                warnings += [(kind, alarm, found.warnings.summary)] if found.warnings else []
        for kind, alarm, summary in warnings:
            print(f"\n{kind.upper()}, --alarm '{alarm}'")
            for name, column in summary.items():
                print(f"  {name}: {column.tolist()}")


if __name__ == "__main__":
    main()
