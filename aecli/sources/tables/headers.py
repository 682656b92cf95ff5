"""Which column holds which quantity, and in what unit."""

import logging
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

from aecli.errors import AecliError, UsageError, listing, suggestion
from aecli.records.tables import Array
from aecli.settings.acquire import TableSettings
from aecli.sources.tables import measures
from aecli.sources.tables.vocabulary import (
    AXIAL_SOURCES,
    GAUGES,
    QUANTITY_NAMES,
    Quantity,
    Vocabulary,
)

log = logging.getLogger(__name__)

_LONGEST_NAME = 80
_BRACKETED = re.compile(r"(.*?\S)\s*[(\[{<【](.*)[)\]}>】]\s*:?")
_SECOND_BRACKET = re.compile(r"[)\]]\s*[(\[]")  # as in "Strain (gauge) (%)"
_BEFORE_UNIT = re.compile(r"\s+in\s+|[_ /,:]+")


@dataclass(frozen=True)
class Header:
    text: str
    unit_below: str = ""  # from the units row
    usual_unit: str = ""  # what the vendor means where no unit is written

    def __str__(self) -> str:
        unit = self.unit_below.strip("()[] ")
        return f"{self.text} ({unit})" if measures.spelling(unit) else self.text


@dataclass(frozen=True)
class Column:
    index: int
    header: Header
    quantity: Quantity
    unit: str  # as the table gives it, or ""


def key(text: str) -> str:
    """A name without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold())


@lru_cache(4096)
def name_and_unit(text: str) -> tuple[str, str]:
    """The key of a header's name, and what stands in brackets at its end."""
    text = unicodedata.normalize("NFKC", text)
    bracketed = _BRACKETED.fullmatch(text[:_LONGEST_NAME])
    return (key(bracketed[1]), bracketed[2]) if bracketed else (key(text), "")


def _readings(header: Header, quantity: Quantity) -> Iterator[tuple[str, str]]:
    """Each way of taking a header as a name and a unit."""
    name, bracketed = name_and_unit(header.text)
    written = [bracketed] if measures.is_unit(bracketed) else _SECOND_BRACKET.split(bracketed)
    *remarks, unit = list(filter(measures.spelling, [*written, header.unit_below])) or [""]
    if remarks and measures.is_unit(remarks[-1]):  # the header's unit wins over the units row
        unit = remarks.pop()
    # A remark is part of a gauge's name: "Strain (radial)" is not the axial strain.
    remark = key("".join(remarks))
    yield name + remark, unit
    if remark and (quantity.name not in GAUGES or re.fullmatch(AXIAL_SOURCES, remark)):
        yield name, unit
    if key(unit) and not (measures.is_unit(unit) or measures.spelling(header.unit_below)):
        yield name + key(bracketed), ""  # the last bracket may be a remark too
    if not quantity.text:
        for gap in _BEFORE_UNIT.finditer(header.text):
            # "Strain 1" and "Radial strain" end in no unit.
            unit = header.text[gap.end() :]
            if key(unit) not in ("1", "strain") and _fits(unit, quantity):
                yield key(header.text[: gap.start()]), unit


def _fits(unit: str, quantity: Quantity) -> bool:
    return measures.fits(unit, quantity.unit, quantity.level)


def _matches(header: Header, quantity: Quantity) -> Iterator[tuple[int, str]]:
    """The rank (0 is best) and the unit of each reading of `header` as `quantity`."""
    if header.text.casefold() == quantity.column:
        yield 0, "" if quantity.unit in ("", "strain") else quantity.unit
    for name, unit in _readings(header, quantity):
        if quantity.text and unit:
            continue  # Load (kN) in a manifest is a label, not the file of a load curve
        for rank, names in enumerate((quantity.names, quantity.fallback, quantity.by_unit), 1):
            meant = rank < 3 or _fits(unit or header.usual_unit, quantity)
            if meant and name and _pattern(names).fullmatch(name):
                yield rank, unit


_pattern = lru_cache(None)(re.compile)


@lru_cache(4096)
def recognise(header: Header, vocabulary: Vocabulary) -> tuple[Quantity, int, str] | None:
    """The quantity that a header names, with the rank of the name and the unit beside it."""
    if len(header.text) > _LONGEST_NAME:
        return None

    def preference(found: tuple[Quantity, int, str]) -> tuple[int, ...]:
        quantity, rank, unit = found
        misfit = bool(unit or quantity.unit) and not _fits(unit or header.usual_unit, quantity)
        unknown = bool(unit) and not measures.is_unit(unit)
        return rank > 0, misfit, unknown, rank, measures.size(unit, quantity.unit) != 1

    found = [(each, *match) for each in vocabulary for match in _matches(header, each)]
    return min(found, key=preference, default=None)


def by_quantity(given: dict[str, str], flag: str) -> dict[str, str]:
    """The entries of --column or --unit under the plain names of their quantities."""
    for word in given:
        if word.casefold() not in QUANTITY_NAMES:
            remedy = suggestion(word.casefold(), dict.fromkeys(QUANTITY_NAMES.values()))
            raise UsageError(f"{flag} names '{word}', which is not a known quantity", remedy)
    return {QUANTITY_NAMES[word.casefold()]: value for word, value in given.items()}


def is_called(header: Header, wanted: str) -> bool:
    """Whether `wanted` is this header, with or without its unit."""
    names = (key(header.text), key(str(header)), name_and_unit(header.text)[0])
    return header.text == wanted or (key(wanted) != "" and key(wanted) in names)


def assign(
    headers: Sequence[Header], vocabulary: Vocabulary, settings: TableSettings
) -> list[Column]:
    """The columns that hold a quantity: those named by --column, then those known by name."""
    mapping = by_quantity(settings.column, "--column")
    columns, settled = [], set()
    for quantity in vocabulary:
        if quantity.name in mapping:
            columns += _mapped(headers, quantity, mapping[quantity.name])
            settled.add(quantity)
    taken = {column.index for column in columns}
    candidates: dict[Quantity, list[tuple[int, Column]]] = {}
    for index, header in enumerate(headers):
        if index not in taken and (found := recognise(header, vocabulary)):
            quantity, rank, unit = found
            if quantity not in settled:
                candidates.setdefault(quantity, []).append(
                    (rank, Column(index, header, quantity, unit))
                )
    for quantity, ranked in candidates.items():
        least = min(rank for rank, _ in ranked)
        best = [column for rank, column in ranked if rank == least or quantity.many]
        if not (quantity.optional and _is_left_out(best, settings)):
            columns += best if quantity.many else [_only(best)]
    lacking = {each.name for each in vocabulary} - {each.quantity.name for each in columns}
    for name in by_quantity(settings.unit, "--unit"):
        if name in lacking and "unit" not in settings.from_config:
            remedy = f"Name its column with --column {name}=HEADER, or leave out that --unit"
            raise AecliError(f"--unit {name} does nothing, as no column holds the {name}", remedy)
    for one, other in combinations(columns, 2) if mapping else ():
        if one.index == other.index:
            names = f"{one.quantity.name} and {other.quantity.name}"
            raise AecliError(
                f"--column names '{one.header}' for both {names}", "Name a column for each"
            )
    return sorted(columns, key=lambda column: column.index)


def _is_left_out(columns: list[Column], settings: TableSettings) -> bool:
    """Whether an optional quantity is unclear. It is then left out, and the table is read."""
    quantity, flagged = columns[0].quantity, by_quantity(settings.unit, "--unit")
    has_unit = _fits(columns[0].unit or "1", quantity)
    if quantity.name in flagged or (len(columns) == 1 and has_unit):
        return False
    shown = listing(f"'{column.header}'" for column in columns)
    remedy = ask_for_units([quantity])
    remedy = f"Choose one with --column {quantity.name}=HEADER" if has_unit else remedy
    log.warning(f"No {quantity.name} is read from {shown}. {remedy}.")
    return True


def _or_none(quantities: Sequence[Quantity]) -> str:
    """A sentence to add to a remedy, which says how to leave out the optional gauges."""
    flags = " ".join(f"--column {each.name}=" for each in quantities if each.name in GAUGES)
    return f". To do without, give {flags} with no value" if flags else ""


def _only(columns: list[Column]) -> Column:
    if len(columns) > 1:
        name = columns[0].quantity.name
        shown = listing(f"'{column.header}' (column {column.index + 1})" for column in columns)
        remedy = f"Choose one with --column {name}=HEADER or --column {name}={columns[0].index + 1}"
        remedy += _or_none([columns[0].quantity])
        raise AecliError(f"several columns could hold the {name}: {shown}", remedy)
    return columns[0]


def _mapped(headers: Sequence[Header], quantity: Quantity, entry: str) -> list[Column]:
    """The columns that an entry of --column names, by header or by number. "" names none."""
    columns = []
    for wanted in filter(None, map(str.strip, entry.split(",") if quantity.many else [entry])):
        places = (
            [index for index, header in enumerate(headers) if header.text == wanted]
            or [index for index, header in enumerate(headers) if is_called(header, wanted)]
            or [index for index in range(len(headers)) if str(index + 1) == wanted]
            # One --column applies to all of a study's tables, and some may use aecli's own names.
            or [index for index, header in enumerate(headers) if header.text == quantity.column]
        )
        if not places:
            remedy = suggestion(wanted, [header.text for header in headers if header.text])
            raise AecliError(f"has no column '{wanted}' for --column {quantity.name}", remedy)
        found = [
            Column(i, headers[i], quantity, written_unit(headers[i], quantity)) for i in places
        ]
        columns.append(_only(found))
    return columns


def written_unit(header: Header, quantity: Quantity) -> str:
    """The unit that a header states if it is read as `quantity`, or ""."""
    units = [unit for _, unit in _readings(header, quantity) if unit]
    return min(units, key=lambda unit: not _fits(unit, quantity), default="")


def has_name(column: Column, names: str) -> bool:
    """Whether the header of a column, without its unit, fits the pattern `names`."""
    readings = _readings(column.header, column.quantity)
    return any(_pattern(names).fullmatch(name) for name, _ in readings)


def is_unitless(column: Column, settings: TableSettings) -> bool:
    """Whether neither the table nor --unit says what unit a column is in."""
    written = measures.spelling(column.unit) or measures.spelling(column.header.unit_below)
    return not written and column.quantity.name not in by_quantity(settings.unit, "--unit")


def check_strain(column: Column, values: Array, settings: TableSettings) -> None:
    """A strain with no unit is a plain ratio, and so cannot exceed 1."""
    is_ratio = column.quantity.unit == "strain" and is_unitless(column, settings)
    if is_ratio and (abs(values) > 1).any():
        finding = f"'{column.header}' has no unit, and is too large for a plain ratio"
        raise AecliError(finding, ask_for_units([column.quantity]))


def settle_units(columns: Sequence[Column], settings: TableSettings) -> dict[int, str]:
    """The unit of each column by its index, from the table, or else --unit or the vendor."""
    given = by_quantity(settings.unit, "--unit")
    units, findings, lacking = {}, [], []
    for column in columns:
        quantity, header = column.quantity, column.header
        if (flagged := given.get(quantity.name)) and not _fits(flagged, quantity):
            finding = f"--unit {quantity.name} cannot be '{flagged}'"
            raise UsageError(finding, ask_for_units([quantity]))
        written = [unit for unit in (column.unit, header.unit_below) if measures.spelling(unit)]
        sizes = {measures.size(unit, quantity.unit) for unit in written}
        if written and len(sizes) == 1 and all(_fits(unit, quantity) for unit in written):
            units[column.index] = written[0]
            if flagged and measures.size(flagged, quantity.unit) not in sizes:
                finding = (
                    f"--unit {quantity.name} is {flagged}, but '{header.text}' is in {written[0]}"
                )
                raise AecliError(finding, "Leave out that --unit, or correct the table")
        elif flagged:
            units[column.index] = flagged
        elif not written and (_fits(header.usual_unit, quantity) or _fits("1", quantity)):
            units[column.index] = header.usual_unit or "1"
        else:
            findings.append(f"'{header.text}' {_unit_fault(written, quantity)}")
            lacking.append(quantity)
    if findings:
        raise AecliError(listing(findings), ask_for_units(lacking) + _or_none(lacking))
    return units


def ask_for_units(quantities: Sequence[Quantity]) -> str:
    """A remedy that lists the choices. An example would be copied, and might be the wrong one."""
    flags = {
        f"--unit {each.name}=UNIT ({measures.choices(each.unit, each.level)})": None
        for each in quantities
    }
    return f"Give the unit that it was saved in: {' '.join(flags)}"


def _unit_fault(written: list[str], quantity: Quantity) -> str:
    if unknown := [unit for unit in written if not _fits(unit, quantity)]:
        return f"is in '{unknown[0]}', which is not a known unit of {quantity.name}"
    return f"is in both {' and '.join(written)}" if written else "has no unit"
