"""`simulate`: a folder with a simulated study."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from aecli import progress
from aecli.errors import AecliError, FileName, UsageError
from aecli.settings.simulate import SimulateSettings
from aecli.simulation.presets import PRESETS
from aecli.simulation.study import specimens
from aecli.store.wav import write_wav
from aecli.store.atomic import replacing
from aecli.workflow.config_template import config_template

_FASTEST_FLAC_HZ = 655_350
_MARK = {"origin": "simulated"}
_CSV = {"index": False, "lineterminator": "\n"}


@dataclass(frozen=True)
class Simulated:
    manifest: Path
    target: str
    specimens: int
    hits: int


def simulate(folder: FileName, settings: SimulateSettings = SimulateSettings()) -> Simulated:
    """Write a simulated study into `folder`, which must not hold any of its files yet.

    It gets `manifest.csv`, `aecli.toml`, `recordings/`, `load/`, `true_hits.csv` and
    `true_stages.csv`. The same settings give the same study.
    """
    preset = PRESETS[settings.study]
    suffix = ".flac" if preset.instrument.sample_rate_hz <= _FASTEST_FLAC_HZ else ".wav"
    given = " ".join(f"--{name} {value}" for name, value in vars(settings).items() if value)
    note = f"# Simulated, not measured: aecli simulate {given}\n"
    rows: list[dict[str, str]] = []
    stages, hits = [], 0
    with _new_files(Path(folder)) as new_file:
        manifest, config, true_stages, true_hits = map(
            new_file, ("manifest.csv", "aecli.toml", "true_stages.csv", "true_hits.csv")
        )
        total = len(preset.classes) * (settings.specimens or preset.specimens)
        for each in progress.track(specimens(settings), "Simulating", total):
            name = {"specimen": each.name}
            paths = {"file": f"recordings/{each.name}{suffix}", "load": f"load/{each.name}.csv"}
            write_wav(new_file(paths["file"]), each.recording, suffix, each.samples)
            curve = pd.DataFrame(each.curve).to_csv(float_format="%.6g", **_CSV)
            new_file(paths["load"]).write_bytes((note + curve).encode())
            truth = pd.DataFrame(name | each.true_hits | _MARK)
            truth = truth.round({"amplitude_db": 2, "frequency_hz": 0}).round(7)
            truth.to_csv(true_hits, mode="a", header=not rows, **_CSV)
            rows.append(name | paths | {preset.label: each.label} | _MARK)
            stages += [asdict(stage) | _MARK for stage in each.true_stages]
            hits += len(truth)
        pd.DataFrame(rows).to_csv(manifest, **_CSV)
        pd.DataFrame(stages).rename(columns={"name": "stage"}).round(7).to_csv(true_stages, **_CSV)
        text = config_template(
            {"study": {"target": preset.target}, "detect-hits": preset.detection}
        )
        config.write_bytes((note + text).encode())
    return Simulated(Path(folder, "manifest.csv"), preset.target, len(rows), hits)


@contextlib.contextmanager
def _new_files(folder: Path) -> Iterator[Callable[[str], Path]]:
    """Yield a function that gives the path to write a new file to. All appear, or none.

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
