"""Processing new data in the same way as a model's training data, for `predict` and `monitor`.

The settings come from the history in the model's file, and fill only what the user has left at its
default. As with settings from a config, it is not an error if a source has no use for one.
"""

import contextlib
import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import h5py

from aecli.collection.hits import Inputs
from aecli.collection.setups import lasting_conditions
from aecli.columns import HIT_COLUMNS, is_feature
from aecli.errors import AecliError, FileName
from aecli.learning.training import restored
from aecli.records.conditions import Condition
from aecli.records.meta import Meta
from aecli.records.spellings import specimen_key
from aecli.settings.acquire import AcquireSettings, TableSettings
from aecli.settings.base import Settings, flag, is_set
from aecli.settings.config import SomeSettings
from aecli.settings.detect_hits import DetectSettings
from aecli.settings.hits import ExtractSettings, FilterSettings
from aecli.settings.needs import UNREAD
from aecli.sources.registry import READERS, files_read, find_inputs
from aecli.steps.modelling.models import LoadedModel
from aecli.store.atomic import (
    check_output,
    is_out_of_room,
    is_temporary,
    scratch_beside,
    write_error,
)
from aecli.store.files import SignalFile, kind_of
from aecli.store.history import Step
from aecli.store.hits import HitsFile

log = logging.getLogger(__name__)

_UNFINISHED = ("recording", "hits", "events")  # the kinds that may still lack a step
# The settings of `acquire` that belong to the rig and its format, and not to one test.
_OF_THE_RIG = (
    *("gain_db", "volts_per_count", "sample_rate_hz", "zero_count", "adc_bits", "pretrigger_us"),
    *("format", "dataset", "layout", "sample_type", "channels", "header_bytes", "test_pulses"),
    *(each.name for each in fields(TableSettings)),
)


def acquiring(model: LoadedModel, given: AcquireSettings, source: FileName) -> AcquireSettings:
    """The settings of `acquire`. A gain or a scale is taken only from files of the same format."""
    path = Path(source)
    own = _formats([path, *path.iterdir()] if path.is_dir() else [path])
    steps = [each for each in _steps(model, "acquire") if own & _formats(each.parents)]
    names = set(_OF_THE_RIG)
    of_files = [each for each in steps if each.settings.get("protocol") != "spotwave"]
    if any(each.versions.get("aecli") == "0.1.0" for each in of_files):
        names.remove("pretrigger_us")  # that release stored it, but used it only for a spotWave
    return _filled(model, given, _commonest(steps, names))


def detecting(
    model: LoadedModel,
    meta: Meta,
    is_signal: bool,
    given: DetectSettings = DetectSettings(),
    to_the_end: bool = False,
) -> DetectSettings:
    """The settings of `detect-hits`. Hits that it has cut already are not cut again.

    With `to_the_end`, as in `monitor`, the training data's --first-hits is not applied.
    """
    if meta.detection and not is_signal:
        return given
    cut_anew = model.predictor.model.conditions.settings.get("hits cut by") != "the instrument"
    names = set(given.as_dict()) if cut_anew else {"first_hits"}
    if to_the_end:
        names.remove("first_hits")
    return _filled(model, given, _commonest(_steps(model, "detect-hits"), names))


def filtering(
    model: LoadedModel, given: FilterSettings = FilterSettings(), columns: Collection[str] = ()
) -> FilterSettings:
    """The `given` conditions, plus those of the model that need only features or `columns`."""
    known = {*HIT_COLUMNS, *map(str.casefold, columns)}
    stored = lasting_conditions(model.predictor.model.conditions)
    stored -= {str(Condition.parse(text)) for text in given.keep}
    named = {text: set(Condition.parse(text).columns) - known for text in sorted(stored)}
    added = tuple(text for text, others in named.items() if all(map(is_feature, others)))
    _announce(model, {"keep": added} if added else {})
    return _with(given, {"keep": given.keep + added}, given.from_config)


def extracting(model: LoadedModel, given: ExtractSettings = ExtractSettings()) -> ExtractSettings:
    names = given.as_dict() if model.predictor.model.conditions.sample_rates_hz else ()
    return _filled(model, given, _commonest(_steps(model, "extract"), names))


def _steps(model: LoadedModel, command: str) -> list[Step]:
    return [step for step in model.history if step.command == command]


def _formats(files: Iterable[FileName]) -> set[str]:
    """The name of each file's format, or its suffix if no reader claims that."""
    named = {ending: name for name, each in READERS.items() for ending in each.suffixes.split()}
    return {named.get(ending, ending) for ending in (Path(each).suffix.lower() for each in files)}


def _commonest(steps: Iterable[Step], names: Collection[str]) -> dict[str, Any]:
    """The most common values of the settings `names` among `steps`. A tie goes to the latest."""
    each = [{k: v for k, v in step.settings.items() if k in names} for step in steps]
    counts = Counter(map(repr, each))
    return max(reversed(each), key=lambda values: counts[repr(values)], default={})


def _filled(model: LoadedModel, given: SomeSettings, stored: dict[str, Any]) -> SomeSettings:
    """`given`, with the `stored` values for the settings that it neither sets nor excludes."""
    taken = set(given.changed())
    for each in fields(given):
        exclusive = (each.name, *each.metadata["excludes"])
        if len(exclusive) > 1 and any(is_set(getattr(given, name)) for name in exclusive):
            taken.update(exclusive)
    values = {k: v for k, v in restored(stored, type(given)).changed().items() if k not in taken}
    _announce(model, values)
    return _with(given, values, given.from_config.union(values))


def _with(given: SomeSettings, values: dict[str, Any], from_config: frozenset[str]) -> SomeSettings:
    changed = replace(given, **values)
    object.__setattr__(changed, "from_config", from_config)
    return changed


def _announce(model: LoadedModel, values: dict[str, Any]) -> None:
    def spelt(value: Any) -> str:
        if isinstance(value, tuple):
            return ",".join(map(spelt, value))
        return f"{value:.10g}" if isinstance(value, float) else repr(value)

    flags = " ".join(f"{flag(name)} {spelt(value)}" for name, value in values.items())
    if flags and flags not in model.told:
        model.told.add(flags)
        log.info("Using the settings of the model's training data: %s.", flags)


@contextlib.contextmanager
def prepared(
    sources: Sequence[Path], model: LoadedModel, given: AcquireSettings, output: FileName
) -> Iterator[list[Path]]:
    """Turn the sources into files of the kind that the model reads.

    Intermediate files are kept beside `output` until the `with` block ends. An error about one of
    them names its source instead.
    """
    kinds = {path: _kind(path) for path in sources}
    raw = [path for path in sources if not kinds[path]]
    given.check({UNREAD: raw})
    together = raw and (given.join or given.specimen)
    tests = [raw] if together else list(_tests(raw, model, given))
    check_output(output, [file for path in raw for file in _files_of(path, model, given)])
    tests += [[path] for path in sources if kinds[path] in _UNFINISHED]
    ready = [path for path in sources if kinds[path] not in ("", *_UNFINISHED)]
    with contextlib.ExitStack() as files:
        # A collection orders its files by name, so the scratch files keep the sources' order.
        made = sorted(files.enter_context(scratch_beside(output)) for _ in tests)
        source_of = dict(zip(made, sorted(tests), strict=True))
        try:
            for path, test in source_of.items():
                ready.append(_processed(test, test[0] in raw, path, model, given))
            _require_own_names([path for path, test in source_of.items() if test[0] in raw])
            yield ready
        except AecliError as error:
            if is_out_of_room(error) and is_temporary(error.file):
                raise write_error(output, error) from error
            for path, test in source_of.items():
                error.finding = error.finding.replace(str(path), str(test[0]))
                error.file = error.file and str(error.file).replace(str(path), str(test[0]))
            raise


def _kind(path: Path) -> str:
    """The kind of a file that aecli wrote, or "". A damaged file is reported when it is read."""
    with contextlib.suppress(OSError), h5py.File(path, "r", locking=False) as file:
        if "schema_version" in file.attrs:
            return kind_of(path)
    return ""


def _files_of(path: Path, model: LoadedModel, given: AcquireSettings) -> list[Path]:
    """The files that reading `path` opens, such as a Vallen .pridb file and its .tradb file."""
    format_only = AcquireSettings(format=acquiring(model, given, path).format)
    return [file.resolve() for file in files_read(find_inputs([path], format_only))]


def _tests(paths: list[Path], model: LoadedModel, given: AcquireSettings) -> Iterator[list[Path]]:
    """Each path as a test of its own, unless it is read together with an earlier path."""
    read: set[Path] = set()
    for path in paths:
        if path.resolve() not in read:
            read.update(_files_of(path, model, given))
            yield [path]


def _require_own_names(paths: list[Path]) -> None:
    """Refuse two tests with the same specimen name, since they would get one shared verdict."""
    seen: dict[str, Path] = {}
    for path in paths:
        with HitsFile(path) as file:
            names = file.coded("specimen").names.tolist()
        for name in names:
            if (first := seen.setdefault(specimen_key(name), path)) != path:
                remedy = "Rename one of them, or give --join time if they are parts of one test"
                raise AecliError(f"is of specimen {name}, and so is {first}", remedy, path)


def _processed(
    files: list[Path], is_raw: bool, result: Path, model: LoadedModel, given: AcquireSettings
) -> Path:
    """Run the steps that one test still lacks. Returns `result`, or the file if it lacks none."""
    from aecli.steps.acquire import acquire
    from aecli.steps.detect_hits import detect_hits
    from aecli.steps.extract import extract
    from aecli.steps.filter import filter

    latest = files[0]

    def run(step: Callable[..., object], source: Inputs, settings: Settings) -> Path:
        with scratch_beside(result) as made:
            step(source, made, settings)
            return made.replace(result)

    if is_raw:
        latest = run(acquire, files, acquiring(model, given, latest))
    with SignalFile(latest, *_UNFINISHED, "features") as file:
        kind, meta = file.kind, file.meta
    if kind in ("recording", "hits"):
        settings = detecting(model, meta, kind == "recording")
        if kind == "recording" or settings.changed():
            latest = run(detect_hits, latest, settings)
    with HitsFile(latest) as hits:
        keeping = filtering(model, FilterSettings(keep=tuple(meta.filtering)), hits.columns)
    if added := keeping.keep[len(meta.filtering) :]:
        latest = run(filter, latest, FilterSettings(keep=added))
    if model.predictor.inputs and kind != "features":
        latest = run(extract, latest, extracting(model))
    return latest
