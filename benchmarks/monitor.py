"""`monitor` beside the three commands that it stands for, and in real time on eight channels."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from aecli.store.hits import HitsFile
from benchmarks import bursts
from benchmarks.harness import Result, aecli, aecli_usage, seconds

FLAGS = ("--volts-per-count", bursts.VOLTS_PER_COUNT)
THRESHOLD = ("--threshold-db", 40)
CHANNELS, RATE_HZ, HITS_PER_S, LIVE_S = 8, 10**7, 2_000, 10


def run(scratch: Path, scale: float) -> Iterator[Result]:
    yield from _flat_out(scratch, int(bursts.FULL_SAMPLES * scale))
    yield from _in_real_time(scratch, max(round(LIVE_S * scale), 2))


def _flat_out(scratch: Path, samples: int) -> Iterator[Result]:
    wav = scratch / "long.wav"
    with soundfile.SoundFile(wav, "w", int(bursts.RATE_HZ), 1, "PCM_16") as file:
        for block in bursts.blocks(samples):
            file.write(block)
    recording, hits, features, live = (scratch / f"{name}.h5" for name in "abcd")

    def by_steps() -> None:
        aecli("acquire", wav, "-o", recording, *FLAGS)
        aecli("detect-hits", recording, "-o", hits, *THRESHOLD)
        aecli("extract", hits, "-o", features)

    steps_s = seconds(by_steps, repeats=2)
    recording.unlink()
    hits.unlink()
    runs = [aecli_usage("monitor", wav, "-o", live, *FLAGS, *THRESHOLD) for _ in range(3)]
    with HitsFile(features) as expected, HitsFile(live) as found:
        if not np.array_equal(*(each.table(["counts"])["counts"] for each in (expected, found))):
            raise RuntimeError("monitor and the steps differ")
    work = f"monitor, a WAV of {samples:,} samples to features"
    yield Result(work, "acquire, detect-hits, extract", min(r.seconds for r in runs), steps_s, 2.5)
    yield Result(f"{work}, peak memory", "the bound", max(r.peak_mb for r in runs), 500, 1, "MB")
    wav.unlink()


def _in_real_time(scratch: Path, length_s: int) -> Iterator[Result]:
    wav, model = _write_channels(scratch / "eight.wav", length_s), scratch / "model.h5"
    _train(wav, scratch, model, length_s)
    arguments = ("monitor", wav, "-o", scratch / "live.h5", *FLAGS, *THRESHOLD, "--model", model)
    work = f"monitor, {CHANNELS} channels at 10 MHz, {HITS_PER_S:,} hits a second, an SVM"
    yield Result(
        f"{work}, flat out", "the signal's length", aecli_usage(*arguments).seconds, length_s, 1
    )

    command = [sys.executable, "-m", "aecli", *map(str, arguments), "--replay", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        lines = [(time.monotonic(), json.loads(line)) for line in process.stdout]
    # No line can come before the time that it reports, so the promptest one dates the start.
    start = min(seen - line["time_s"] for seen, line in lines)
    shown_s = [0.0, *(line["last_hit_s"] or 0.0 for _, line in lines)]
    waits_s = [seen - start - before for (seen, _), before in zip(lines, shown_s, strict=False)]
    yield Result(f"{work}, longest wait for a hit", "the bound", max(waits_s), 0.5, 1)


def _write_channels(path: Path, length_s: int) -> Path:
    """Noise with the usual bursts, which reach the channels one after another."""
    period = RATE_HZ * CHANNELS // HITS_PER_S
    shapes = next(bursts.blocks(bursts.FULL_SAMPLES)).reshape(-1, bursts.SAMPLES_PER_HIT)
    rng = np.random.default_rng(0)
    with soundfile.SoundFile(path, "w", RATE_HZ, CHANNELS, "PCM_16") as file:
        noise = np.rint(rng.normal(0, 10, (period, CHANNELS))).astype(np.int16)
        for _ in range(length_s * RATE_HZ // period):
            frames = noise.copy()
            for channel, shape in enumerate(rng.choice(shapes, CHANNELS)):
                slower = np.repeat(shape, int(RATE_HZ / bursts.RATE_HZ))
                frames[100 * channel :][: len(slower), channel] = slower
            file.write(frames)
    return path


def _train(wav: Path, scratch: Path, model: Path, length_s: int) -> None:
    """An SVM on 2,000 hits whose labels cannot be learnt, so that most become support vectors."""
    features, stages = scratch / "training.h5", scratch / "stages.csv"
    aecli("monitor", wav, "-o", features, *FLAGS, *THRESHOLD, "--first-hits", 250)
    stages.write_text(f"specimen,stage,start_s,end_s\neight,a,0,0.5\neight,b,0.5,{length_s}\n")
    aecli("label", features, "-o", scratch / "labelled.h5", "--stages", stages)
    inputs = "amplitude_db,counts,duration_s,rise_time_s,peak_frequency_hz,spectral_centroid_hz"
    aecli(
        "train-svm",
        scratch / "labelled.h5",
        "-o",
        model,
        "--target",
        "stage",
        "--split",
        "random",
        "--features",
        inputs,
    )
