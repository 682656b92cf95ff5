"""From a pandas DataFrame back to aecli's files: the rows chosen in it, and drawing it."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np

from aecli.collection.members import MemberFile
from aecli.columns import IDENTITY, is_feature
from aecli.errors import AecliError, UsageError, concerning
from aecli.records.meta import Meta
from aecli.records.signals import Hits, HitSource
from aecli.records.tables import Array, Table, is_text, take
from aecli.sources.tables.frames import NAME, frame_columns, with_named_index
from aecli.steps.export import FRAME_FILES
from aecli.store.atomic import is_out_of_room
from aecli.store.events import rewrite_hits
from aecli.store.hits import HitsFile, write_hits

if TYPE_CHECKING:
    from pandas import DataFrame

log = logging.getLogger(__name__)


def rows_in(file: HitsFile, frame: "DataFrame") -> Array:
    """The file's row for each of the frame's, or -1 where it has no such hit."""
    import pandas as pd

    frame = with_named_index(frame) if isinstance(frame, pd.DataFrame) else pd.DataFrame()
    if "hit_id" not in frame or frame["hit_id"].dtype.kind not in "iu":
        remedy = "Give rows of read_table's DataFrame, with their hit_id as whole numbers"
        raise UsageError("the rows are not named by their hit_id", remedy)
    ids = file.table(["hit_id"])["hit_id"]
    rows: Array = pd.Index(ids).get_indexer(frame["hit_id"].to_numpy(ids.dtype))
    if "specimen" in frame:  # an id is unique only within its file
        specimens = file.coded("specimen").take(rows).text()
        rows[specimens != frame["specimen"].to_numpy(str)] = -1
    return rows


@contextmanager
def as_files(frame: "DataFrame") -> Iterator[list[Path]]:
    """The frame as temporary files. Rows of `read_table` keep their curves, stages and sensors."""
    with TemporaryDirectory() as folder:
        try:
            with concerning(NAME):
                _require_hits(frame := with_named_index(frame))
                paths = _beside_sources(frame, Path(folder)) or [_alone(frame, Path(folder))]
            yield paths
        except AecliError as error:
            if folder not in str(error.file):
                raise
            if is_out_of_room(error):
                finding = "cannot be drawn, as the folder for temporary files is full"
                raise AecliError(finding, "Point TMPDIR at a larger one", NAME) from error
            error.file = NAME
            raise


def _require_hits(frame: "DataFrame") -> None:
    if frame.empty:
        raise AecliError("is empty", "Give a DataFrame with a row for each hit")
    for name, count in Counter(map(str, frame.columns)).items():
        if count > 1 or not name:
            finding = f"has {count} columns named '{name}'" if name else "has a column with no name"
            raise AecliError(finding, "Give each column a name of its own")
    for name in ("time_s", "channel"):
        if name in frame and frame[name].dtype.kind not in "iufm":
            finding = f"its column '{name}' is of the type {frame[name].dtype}"
            raise AecliError(finding, "Convert it to numbers")


def _beside_sources(frame: "DataFrame", folder: Path) -> list[Path]:
    """A file for each source of the frame. There are none if some row is in no source."""
    paths, left = [], np.ones(len(frame), bool)
    added = (str(name) for name in frame if re.fullmatch("(aecli_)*file", str(name)))
    column = max(added, key=len, default=None)  # the one that `read_table` adds, if any
    # pandas drops the attrs in a merge or a concat.
    named = frame[column].astype(str).unique() if column else []
    sources = frame.attrs.get(FRAME_FILES) or {name: name for name in named}
    for number, (source, name) in enumerate(sources.items()):
        try:
            with HitsFile(source) as file:
                rows = rows_in(file, frame)
                own = left & (rows >= 0)
                if column and column not in file.columns:
                    own &= frame[column].to_numpy(str) == name
                if own.any():
                    paths.append(folder / str(number) / Path(source).name)
                    _write_like(file, rows[own], frame[own], paths[-1])
                    left &= ~own
        except AecliError as error:
            if is_out_of_room(error):
                raise
            return []  # the file is gone, or the frame no longer says which hits these are
    return [] if left.any() else paths


def _write_like(file: HitsFile, rows: Array, frame: "DataFrame", output: Path) -> None:
    order = np.argsort(rows, kind="stable")
    distinct, repeated = np.unique(rows[order], return_inverse=True)  # as after a melt or a concat
    member = MemberFile(file.path)  # of hits, it has the features too
    own = _table(frame.iloc[order])
    lacking = member.table([name for name in member.columns if name not in own], distinct)
    table = dict.fromkeys(member.columns, rows) | take(lacking, repeated) | own  # in their order
    source = HitSource(_described(file.meta, table), [Hits(table)], file.side_tables())
    if file.kind == "hits":  # in a hits file, the features would be measured anew
        write_hits(output, "features", source, file.history)
    else:
        rewrite_hits(output, file, source, file.history)


def _alone(frame: "DataFrame", folder: Path) -> Path:
    if "hit_id" in frame:
        log.warning(
            "The files of these rows are not known, so their load curves, stages and sensors are "
            "left out. Give read_table a list of files, and keep its columns file and hit_id."
        )
    table = {"specimen": np.full(len(frame), NAME.name)} | _table(frame)
    meta = Meta(simulated="simulated" in frame and bool(frame["simulated"].any()))
    write_hits(folder / NAME, "features", HitSource(_described(meta, table), [Hits(table)]), ())
    return folder / NAME


def _table(frame: "DataFrame") -> Table:
    frame = frame.drop(columns=["simulated", "hit_id"], errors="ignore")
    table = dict(zip(map(str, frame.columns), frame_columns(frame), strict=True))
    booleans = frame.select_dtypes(np.bool_).dropna(axis="columns")  # with gaps, they stay text
    truths = {str(name): column.to_numpy(bool) for name, column in booleans.items()}
    specimen = {"specimen": table["specimen"].astype(str)} if "specimen" in table else {}
    return table | truths | specimen


def _described(meta: Meta, table: Table) -> Meta:
    """Every column of text is a label."""
    texts = (name for name, column in table.items() if is_text(column))
    added = (name for name in texts if name not in IDENTITY and not is_feature(name))
    return replace(meta, labels=list(dict.fromkeys([*meta.labels, *added])))
