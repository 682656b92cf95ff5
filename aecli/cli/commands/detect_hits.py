from pathlib import Path
from typing import Annotated

from aecli.cli import terminal
from aecli.cli.options import Argument, Output
from aecli.settings.detect_hits import DetectSettings


def command(
    source: Annotated[Path, Argument(help="A recording or a hits file, from acquire.")],
    output: Output,
    settings: DetectSettings,
) -> None:
    """Find the hits in a recording, or keep an instrument's.

    A recording is searched channel by channel, less its DC offset, and each hit is stored with
    its waveform. An instrument's hits are kept as they are, unless a threshold, a filter or
    another setting is given: then each stored waveform is searched anew.

    \b
    Example:
      aecli detect-hits core1.h5 -o core1.hits.h5 --threshold-db 40 --hdt-us 200
    """
    from aecli.detection.calibration import level
    from aecli.steps.detect_hits import detect_hits

    result = detect_hits(source, output, settings)
    facts = [f"method {result.method}" if result.method else "kept as they were"]
    if result.threshold_db is not None:
        facts.append(f"threshold {result.threshold_db:.4g} dB")
    if result.noise_v is not None:
        facts.append(f"noise {level(result.noise_v)} RMS")
    terminal.say(f"{output}: {result.hits:,} hits, {', '.join(facts)}")
