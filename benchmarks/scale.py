"""Memory and time of the four streaming commands, on an input and on ten times as much."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import bursts
from benchmarks.harness import Result, Usage, aecli_usage

_MOST_MB = 500
_MOST_GROWTH = 12


def _chain(scratch: Path, samples: float) -> dict[str, Usage]:
    raw, stages = scratch / "simulated.bin", scratch / "stages.csv"
    with raw.open("wb") as file:
        for block in bursts.blocks(samples):
            block.tofile(file)
    half_s = samples / bursts.RATE_HZ / 2
    rows = f"simulated,early,0,{half_s}\nsimulated,late,{half_s},{3 * half_s}\n"
    stages.write_text("specimen,stage,start_s,end_s\n" + rows)
    flags = {
        "acquire": (
            "--sample-rate-hz",
            bursts.RATE_HZ,
            "--volts-per-count",
            bursts.VOLTS_PER_COUNT,
        ),
        "detect-hits": ("--threshold-db", 40),
        "label": ("--stages", stages),
        "extract": (),
    }
    source, usages = raw, {}
    for command, arguments in flags.items():
        output = scratch / f"{command}.h5"
        usages[command] = aecli_usage(command, source, "-o", output, *arguments)
        source.unlink()
        source = output
    source.unlink()
    return usages


def run(scratch: Path, scale: float) -> Iterator[Result]:
    samples = int(bursts.FULL_SAMPLES * scale)
    _chain(scratch, 10 * bursts.SAMPLES_PER_HIT)  # compiles
    small, large = _chain(scratch, samples / 10), _chain(scratch, samples)
    for command, usage in large.items():
        work = f"{command}, {samples:,} samples"
        yield Result(f"{work}, peak memory", "the limit", usage.peak_mb, _MOST_MB, 1, "MB")
        tenth_s = small[command].seconds
        yield Result(work, "a tenth of the input", usage.seconds, tenth_s, 1 / _MOST_GROWTH)
