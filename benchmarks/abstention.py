"""Verdicts and alarms of the default SVM on unseen PLA specimens, as recorded and changed."""

import argparse
import logging
import os
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

import aecli
from aecli.analysis.alarms import Alarms
from aecli.events.grouping import event_numbers
from aecli.records.conditions import Condition
from aecli.records.learning import UNDECIDED
from aecli.records.signals import Hits, HitSource
from aecli.settings.monitor import AlarmSettings
from aecli.store.hits import write_hits
from benchmarks.scores import prepare

CHANGES = ("as recorded", "+6 dB", "-6 dB", "+20 dB", "-20 dB", "ten times slower", "never loaded")
FOLDS = 5
IDLE_HITS = 200
ALARM = Condition.parse("predicted == yield")


def changed(hits: Hits, change: str, random: np.random.Generator) -> Hits:
    """A wrong gain keeps the stated threshold. Idle hits are early ones at random times."""
    table, waveforms = hits.table, hits.waveforms
    assert waveforms is not None
    if change.endswith("dB"):
        volts = waveforms.volts_per_count * 10 ** (float(change.split()[0]) / 20)
        return Hits(table, replace(waveforms, volts_per_count=volts))
    if change == "ten times slower":
        slower = {"event": event_numbers(table) + 1, "time_s": 10 * table["time_s"]}
        return Hits(table | slower, waveforms)
    if change == "never loaded":
        idle = hits.take(random.choice(len(hits) // 2, IDLE_HITS))
        time_s = np.cumsum(random.exponential(10 ** random.uniform(-0.7, 0.7), IDLE_HITS))
        kept = {name: column for name, column in idle.table.items() if name != "hit_id"}
        return Hits(kept | {"time_s": time_s}, idle.waveforms)
    return hits


def outcomes(model: Path, source: Path, change: str, random: np.random.Generator) -> Counter[str]:
    new = model.with_name("new.h5")
    with aecli.HitsFile(source) as file:
        hits = changed(Hits(file.table(), file.waveforms(slice(None))), change, random)
        write_hits(new, "hits", HitSource(file.meta, [hits]), file.history)
    found = aecli.predict(model, new, model.with_name("predictions.h5"))
    firm = found.verdicts["hits"][found.verdicts["verdict"] != UNDECIDED].sum()
    alarms = Alarms([ALARM], AlarmSettings.hold_s).push(found.hits)
    return Counter(most=int(2 * firm > len(hits)), none=int(firm == 0), alarm=int(bool(alarms)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.getenv("AECLI_TEST_DATA", "../shared/data"))
    data, random = parser.parse_args().data, np.random.default_rng(1)
    logging.disable(logging.WARNING)
    counts = {change: Counter[str]() for change in CHANGES}
    with tempfile.TemporaryDirectory() as name:
        prepare(data / "pla-tension", folder := Path(name), by_author=False)
        files, model = sorted(folder.glob("features/*.h5")), folder / "model.h5"
        for unseen in (files[fold::FOLDS] for fold in range(FOLDS)):
            others = [path for path in files if path not in unseen]
            aecli.train_svm(others, model, aecli.SvmSettings(target="stage", split="none"))
            for change in CHANGES:
                for path in unseen:
                    counts[change] += outcomes(model, folder / "hits" / path.name, change, random)
    print(f"| Of {len(files)} specimens | Verdicts on most hits | No verdict | `{ALARM}` rang |")
    print("|---|---|---|---|")
    for change, own in counts.items():
        print(f"| {change} | {own['most']} | {own['none']} | {own['alarm']} |")


if __name__ == "__main__":
    main()
