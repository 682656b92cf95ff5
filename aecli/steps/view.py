"""`view`: hits, features or events to one page on which to explore them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from aecli import limits
from aecli.collection.hits import Collection, Inputs, as_paths
from aecli.collection.members import MemberFile
from aecli.columns import INSTRUMENT, is_feature, is_history
from aecli.errors import AecliError, FileName, UsageError, concerning, suggestion
from aecli.records.location import PLACE
from aecli.records.results import Result
from aecli.records.tables import Table, spelt_as
from aecli.report.view.columns import most_columns, packed_columns
from aecli.report.view.page import render_view
from aecli.settings.results import ViewSettings
from aecli.steps.filter import stored_columns
from aecli.store.atomic import check_output, replacing

log = logging.getLogger(__name__)

# The panels need these, so a page has them at any size.
_NEEDED = ("specimen", "time_s", "channel", "amplitude_db", *PLACE, "x_mm", "y_mm", "z_mm")
_USUAL = (
    *("duration_s", "rise_time_s", "counts", "absolute_energy_aj", "peak_frequency_hz"),
    *("spectral_centroid_hz", "ra_s_per_v", "average_frequency_hz", "rms_v", "clipped"),
    "error_m",
)
_MOST_HITS = 5_000_000
_INTERNAL = ("hit_id", "first_pick")


@dataclass(frozen=True)
class Viewed(Result):
    kind: str
    rows: int
    waveforms: int  # how many the page holds
    columns: list[str]
    left_off: list[str]  # the columns for which it had no room


def view(inputs: Inputs, output: FileName, settings: ViewSettings = ViewSettings()) -> Viewed:
    """Write one HTML page with linked panels of all the hits or events in `inputs`.

    The page has each value as `filter` sees it, so that its conditions select what it marks.
    """
    if Path(output).suffix.lower() not in (".html", ".htm"):
        raise UsageError("is not a name for an HTML page", "End it in .html", output)
    check_output(output, paths := as_paths(inputs))
    hits = Collection(paths)
    limits.check(len(hits), _MOST_HITS, "hits", "View fewer files, or filter them first")
    if hits.overlaps():
        with concerning(*paths):
            finding = "these files hold the same hits, and the page would count them twice"
            raise AecliError(finding, "View one at a time, or overlay them with aecli plot")
    needed, others = _ranked(hits, settings.columns)
    read = [*needed, *others[: most_columns(len(hits))]]
    tables = [_as_filter_sees(member, read) for member in hits.members]
    columns, no_room = packed_columns(hits, tables, read, needed)
    left_off = [*no_room, *(name for name in others if name not in read)]
    if left_off:
        log.info(f"The page has no room for {len(left_off)} columns. Name any with --columns.")
    for column in columns:
        column["for_manifest"] = _is_same_in_a_study(hits, column["name"])
    page, waveforms = render_view(hits, tables, columns, left_off, settings.reasons())
    with replacing(output) as partial:
        partial.write_bytes(page.encode())
    return Viewed(hits.kind, len(hits), waveforms, [each["name"] for each in columns], left_off)


def _ranked(hits: Collection, asked: Sequence[str]) -> tuple[list[str], list[str]]:
    """The columns that the page must have, and the others in the order in which they get room."""
    # In a hits file the instrument's value has the feature's own name.
    copies = (INSTRUMENT,) * (hits.kind == "hits")
    offered = [n for n in hits.columns if n not in _INTERNAL and not n.startswith(copies)]
    needed = [name for name in _NEEDED if name in offered]
    if needed[-1] in ("z_m", "z_mm") and "event" in offered:
        needed.append("event")  # which names the events in an oblique box
    for name in asked:
        if not (column := spelt_as(name, offered)):
            with concerning(*hits.paths):
                raise AecliError(f"has no column '{name}' to show", suggestion(name, offered))
        needed.append(column)
    first = [name for name in (*hits.labels, *_USUAL) if name in offered]
    others = (name for name in dict.fromkeys([*first, *offered]) if name not in needed)
    return list(dict.fromkeys(needed)), list(others)


def _as_filter_sees(member: MemberFile, names: Sequence[str]) -> Table:
    """Those of the columns that the file has. A feature that the instrument gave is preferred."""
    with member.open() as file:
        stored = stored_columns(file)
        table = file.table([name for name in names if name in stored])
    return table | member.table([name for name in names if name not in table])


def _is_same_in_a_study(hits: Collection, name: str) -> bool:
    """Whether a study's `filter`, which takes the labelled hits, sees these same values."""
    if hits.kind == "events" or (hits.kind == "features" and is_feature(name)):
        return False
    changed = (name in meta.recoded or (is_history(name) and meta.filtering) for meta in hits.metas)
    return not any(changed)
