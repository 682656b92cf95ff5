"""`simulate`: a folder with a simulated study."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from aecli import progress
from aecli.errors import AecliError, FileName, UsageError
from aecli.settings.simulate import SimulateSettings
from aecli.simulation import core
from aecli.simulation.presets import PRESETS, Preset
from aecli.simulation.specimens import specimens
from aecli.store.atomic import replacing
from aecli.store.wav import write_wav
from aecli.workflow.config_template import config_template

_FASTEST_FLAC_HZ = 655_350  # other programs read a faster one at the wrong rate
_MARK = {"origin": "simulated"}
_ONE_CLOCK = {"label.clock_offset_s": "0"}  # in the manifest, so that it holds with any config
_CSV = {"index": False, "lineterminator": "\n"}


@dataclass(frozen=True)
class Simulated:
    manifest: Path
    target: str | None
    specimens: int
    hits: int


def simulate(folder: FileName, settings: SimulateSettings = SimulateSettings()) -> Simulated:
    """Write a simulated study into `folder`, which must not hold any of its files yet.

    It gets `manifest.csv`, `aecli.toml`, `recordings/`, `load/`, `true_hits.csv` and
    `true_stages.csv`. Cores get `true_events.csv` instead, and `sensors.csv`. The same settings
    give the same study.
    """
    preset = PRESETS[settings.study]
    is_core = preset.instrument.channels > 1
    is_slow = preset.instrument.sample_rate_hz <= _FASTEST_FLAC_HZ
    # A triggered recording needs FLAC, as a WAV's comment is too short for the records' times.
    suffix = ".flac" if is_slow or preset.instrument.margin_s else ".wav"
    given = " ".join(f"--{name} {value}" for name, value in vars(settings).items() if value)
    note = f"# Simulated, not measured: aecli simulate {given}\n"
    rows: list[dict[str, str]] = []
    stages, hits = [], 0
    with _new_files(Path(folder)) as new_file:
        truth_name = "true_events.csv" if is_core else "true_hits.csv"
        manifest, config, true_stages, true_hits = map(
            new_file, ("manifest.csv", "aecli.toml", "true_stages.csv", truth_name)
        )
        total = len(preset.classes) * (settings.specimens or preset.specimens)
        for each in progress.track(specimens(settings), "Simulating", total):
            name = {"specimen": each.name}
            paths = {"file": f"recordings/{each.name}{suffix}", "load": f"load/{each.name}.csv"}
            write_wav(new_file(paths["file"]), each.recording, suffix, each.samples, each.records)
            curve = pd.DataFrame(each.curve).to_csv(float_format="%.6g", **_CSV)
            new_file(paths["load"]).write_bytes((note + curve).encode())
            paths |= {"sensors": "sensors.csv"} if is_core else {}
            truth = pd.DataFrame(name | each.true_hits | _MARK)
            truth = truth.round({"amplitude_db": 2, "frequency_hz": 0}).round(7)
            truth.to_csv(true_hits, mode="a", header=not rows, **_CSV)
            rows.append(name | paths | {preset.label: each.label} | _ONE_CLOCK | _MARK)
            stages += [asdict(stage) | _MARK for stage in each.true_stages]
            hits += len(truth)
        pd.DataFrame(rows).to_csv(manifest, **_CSV)
        pd.DataFrame(stages).rename(columns={"name": "stage"}).round(7).to_csv(true_stages, **_CSV)
        config.write_bytes((note + config_template(_chosen(preset))).encode())
        if is_core:
            positions_mm = (core.SENSORS * 1e3).round(3) + 0  # adding 0 turns -0 into 0
            sensors = pd.DataFrame(positions_mm, columns=["x_mm", "y_mm", "z_mm"])
            sensors.insert(0, "channel", sensors.index + 1)
            new_file("sensors.csv").write_bytes((note + sensors.to_csv(**_CSV)).encode())
    return Simulated(Path(folder, "manifest.csv"), preset.target, len(rows), hits)


def _chosen(preset: Preset) -> dict[str, Mapping[str, object]]:
    """The settings that the study's config sets, by table."""
    chosen: dict[str, Mapping[str, object]] = {"detect-hits": preset.detection}
    chosen["label"] = {"clock_offset_s": 0}  # the press and the instrument share one clock
    if preset.target:
        chosen["study"] = {"target": preset.target}
    if preset.instrument.channels > 1:
        cylinder_mm = [core.DIAMETER_M * 1e3, core.HEIGHT_M * 1e3]
        chosen["locate"] = {"velocity_m_s": core.VELOCITY_M_S, "cylinder_mm": cylinder_mm}
    return chosen


@contextlib.contextmanager
def _new_files(folder: Path) -> Iterator[Callable[[str], Path]]:
    """Yield a function that gives the path to write a new file to. All files appear, or none.

    The file that was asked for first appears last.
    """
    if folder.exists() and not folder.is_dir():
        raise UsageError("is a file, not a folder", "Name a new folder", folder)
    made: set[Path] = set()

    def new_file(name: str) -> Path:
        path = folder / name
        if path.exists() or path.is_symlink():
            raise AecliError("already exists, and is not replaced", "Name a new folder", path)
        made.update(parent for parent in path.parents if not parent.exists())
        return files.enter_context(replacing(path))

    try:
        with contextlib.ExitStack() as files:
            yield new_file
    except BaseException:
        for path in sorted(made, reverse=True):
            with contextlib.suppress(OSError):
                path.rmdir()
        raise
