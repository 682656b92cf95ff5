"""The settings of `monitor`, and those of its alarms, which `evaluate` replays."""

from dataclasses import dataclass
from pathlib import Path

from aecli.settings.base import Settings, setting
from aecli.settings.needs import FILES, RECORDING, Need

ALARM = Need("without --alarm", lambda given: given.alarm)


@dataclass(frozen=True, kw_only=True)
class AlarmSettings(Settings):
    alarm: tuple[str, ...] = setting(
        (),
        "Raise an alarm on a feature or a prediction, as in 'predicted == yield' or "
        "'recent_30_rate_hz > 20'. Repeat it for several: any one raises an alarm.",
        repeats="CONDITION",
    )
    hold_s: float = setting(
        0.5,
        "An alarm is raised when all hits have met its condition for this many seconds. A pause "
        "between hits counts for at most half of this time. With 0, one hit raises the alarm.",
        at_least=0,
        needs=ALARM,
        met=(0,),
    )


@dataclass(frozen=True, kw_only=True)
class MonitorSettings(AlarmSettings):
    """Watch a test as it runs: features, predictions and alarms in one pass.

    It does the work of acquire, detect-hits, filter, extract and predict, and takes their flags
    and their tables of --config. With --model, the defaults are the settings of the training data.
    It can follow a Vallen file or a hit table that is still growing. The output is a features
    file, saved as it grows. On a terminal it shows a live panel, and elsewhere it prints one JSON
    object per line. It is a research aid, not a safety device.

    \b
    Example:
      aecli monitor core7.pridb -o core7.h5 --follow --model stage.h5 --alarm 'predicted == yield'
      aecli monitor COM3 -o core8.h5 --protocol spotwave --alarm 'recent_30_rate_hz > 50'
      aecli monitor core9.wav -o core9.h5 --volts-per-count 1e-6 --replay 10
    """

    model: Path | None = setting(None, "A trained model, to predict each hit's class or number.")
    allow_mismatch: bool = setting(
        False, "Accept data whose set-up differs from that of the model's training data."
    )
    replay: float | None = setting(
        None,
        "Play a finished file at this many times its real speed. By default, as fast as possible.",
        above=0,
        at_most=1e9,
        excludes=("follow",),
        needs=FILES,
    )
    follow: bool | None = setting(
        None,
        "Wait for new data in a Vallen file or a hit table, until Ctrl-C, --duration-s or "
        "--silence-s. By default, only if it is open for writing or is seen to grow.",
        needs=FILES,
        met=(True,),
    )
    keep_hits: Path | None = setting(None, "Also save the hits with their waveforms in this file.")
    keep_signal: Path | None = setting(
        None, "Also save the whole raw signal in this file.", needs=RECORDING
    )
