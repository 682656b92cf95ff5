"""What the tables of AEwin, VisualAE and vallenae leave unsaid: units, and which rows are hits."""

import re
from bisect import bisect
from dataclasses import dataclass, replace

import numpy as np

from aecli.records.meta import Convention
from aecli.records.tables import Array, is_text
from aecli.sources.tables.cells import clock_seconds, filled_width, looks_numeric, number, split
from aecli.sources.tables.headers import key, name_and_unit, recognise
from aecli.sources.tables.layout import Layout
from aecli.sources.tables.lines import LineFilter, Lines
from aecli.sources.tables.vocabulary import FEATURES

_FIRST_MESSAGE_ID = 128  # below it, only AEwin's hits have features
_EVENT_START = re.compile(r'[\s"]*\* ?Gp ?#')


@dataclass(frozen=True)
class Vendor:
    program: str
    convention: Convention
    own_names: str  # a pattern: one header that matches it identifies the vendor
    short_names: frozenset[str]  # two of these, without units, also identify it
    units: dict[str, str]  # by the pattern of the name
    hit_rows: str  # a pattern for the ID of a hit's row in a listing


AEWIN = Vendor(
    "AEwin",
    "mistras",
    "coun|pcnts|sigstrngth|[aipr]frq|frqc|.*mmmuuun",
    frozenset({"ch", "rise", "amp"}),
    {
        "time|s+mmmuuun": "s",
        "rise|dur(a|ation)?": "us",
        "amp|thr": "dB",
        "[acipr]frq|frqc": "kHz",
        "sigstre?ngth|sigs": "pVs",
        "absener(gy)?": "aJ",
        r"para\d+": "V",
    },
    r"1|\*",
)
VISUALAE = Vendor(
    "VisualAE",
    "vallen",
    "cnts|dset|trai|hhmmss",
    frozenset({"chan", "a", "r", "d"}),
    {"time": "s", "msec": "ms", "r|d": "us", "a|thr": "dB", "e": "eu", "ss": "nVs"},
    "Ht|Ev|LE",
)
VALLENAE = Vendor(
    "vallenae",
    "vallen",
    "",
    frozenset({"param_id", "amplitude", "duration", "energy"}),
    {"(rise)?time|duration": "s", "amplitude|threshold": "V", "energy": "eu", "signal.*": "nVs"},
    "",
)


def vendor_of(layout: Layout) -> Vendor | None:
    """The vendor whose program wrote these headers, if any."""
    names = [name_and_unit(header.text)[0] for header in layout.headers]
    bare = {key(str(header)) for header in layout.headers}
    # vallenae's names are everyday words, so all must be present, in its exact spelling.
    if VALLENAE.short_names <= set(map(str, layout.headers)):
        return VALLENAE
    for vendor in (AEWIN, VISUALAE):
        own = any(re.fullmatch(vendor.own_names, name) for name in names)
        if own or len(vendor.short_names & bare) >= 2:
            return vendor
    return None


def with_usual_units(layout: Layout, vendor: Vendor) -> Layout:
    headers = []
    for header in layout.headers:
        name = name_and_unit(header.text)[0]
        units = [unit for names, unit in vendor.units.items() if re.fullmatch(names, name)]
        headers.append(replace(header, usual_unit=units[0]) if units else header)
    return replace(layout, headers=tuple(headers))


def rows_of_kind(kinds: str) -> LineFilter:
    """Keeps the lines of a listing whose ID is one of `kinds`, and its headers."""
    start = re.compile(rf'[\s"]*(?:{kinds}|id)(?:[\s",;|]|$)', re.I).match
    return lambda lines: lines.where([start(text) is not None for text in lines.texts])


class AewinHits:
    """The line filter of an AEwin listing, which also numbers its events.

    A line "* Gp# ..." begins an event, whose hits follow with the ID "*". The hits of the nth
    event get the ID -n. Those with the ID 1 are part of no event.
    """

    def __init__(self) -> None:
        self._event_lines: list[int] = []
        self._hit_rows = rows_of_kind(AEWIN.hit_rows)

    def __call__(self, lines: Lines) -> Lines:
        lines, starts = self._hit_rows(lines), self._event_lines
        if "*" not in "".join(lines.texts):
            return lines
        texts = []
        for line, text in zip(lines.numbers.tolist(), lines.texts, strict=True):
            if _EVENT_START.match(text):
                if not starts or line > starts[-1]:  # the first block is filtered more than once
                    starts.append(line)
                texts.append("")
            else:
                texts.append(text.replace("*", str(-bisect(starts, line)), 1))
        return Lines(lines.numbers, texts).where(list(map(bool, texts)))

    @staticmethod
    def events(ids: Array) -> Array:
        """Each hit's event, or NaN, from the ID that this filter left it."""
        if is_text(ids):  # one of them is garbled
            ids = np.array([number(cell, "point") for cell in ids.tolist()], float)
        return np.where(ids < 0, -ids, np.nan)


def is_listing(layout: Layout, vendor: Vendor) -> bool:
    """Whether the first column tells hits from other records, and does not just number them."""
    if key(layout.headers[0].text) != "id":
        return False
    known = [index for index, each in enumerate(layout.headers) if recognise(each, FEATURES)]
    last, width = max(known, default=0), len(layout.headers)
    rows = (split(text, layout.separator) for text in layout.body.texts[:1000])
    kinds = {
        row[0] for row in rows if last < filled_width(row) <= width and looks_numeric(row[last])
    }
    others = {kind for kind in kinds if not re.fullmatch(vendor.hit_rows, kind, re.I)}
    numbered = any(kind.isdecimal() and float(kind) < _FIRST_MESSAGE_ID for kind in others)
    return not numbered and (others != kinds or not kinds)


def host_time(layout: Layout) -> float | None:
    """The time of day, in seconds, at which a VisualAE listing says that the test began."""
    for text in layout.title.texts + layout.body.texts:
        if found := re.match(r"\W*Dt\b.*?(\d\d?:\d\d:\d\d( ?[AP]M\b)?)", text[:200], re.I):
            return clock_seconds(found[1])
    return None
