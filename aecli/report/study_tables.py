"""A summary's tables as the study report prints them: in customary units, and a page wide."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from aecli.records.summary import Summary
from aecli.records.tables import Table, as_text, row_count, take
from aecli.report.quantities import Quantity, described, measured, p_text
from aecli.report.style import shown

_MOST_NUMBERS = 8  # columns that fit beside the names on a printed page
_MOST_GROUPS = 4
_OF_STAGES = (
    "start_s",
    "start_load_share",
    "hits",
    "events",
    "event_rate_hz",
    "total_counts",
    "total_energy_aj",
    "b_value",
    "tensile_share",
)
_OF_THE_PRESS = ("peak_", "modulus", "stiffness", "load_cycles")


@dataclass(frozen=True)
class Cell:
    text: str
    aside: str = ""  # in smaller type


@dataclass(frozen=True)
class Printed:
    caption: str
    headers: list[str]
    rows: list[list[Cell]]
    names: int = 1  # the first columns, which hold text


def _topic(column: str) -> str:
    if column.startswith(_OF_THE_PRESS) or column.endswith("_start_load_share"):
        return "Load"
    of_cracks = column.startswith(("b_", "completeness", "tensile", "shear", "compaction"))
    if column.startswith("band_share"):
        return "Peak frequency"
    return "Sizes and kinds of crack" if of_cracks else "Activity"


def _printed(caption: str, table: Table, names: Sequence[str], numbers: Sequence[str]) -> Printed:
    """The b-value's error stands beside it, not in a column of its own."""
    columns = [[Cell(shown(text, 80)) for text in as_text(table[name])] for name in names]
    for name in numbers:
        texts = [described(name).text(value) for value in table[name].tolist()]
        errors = table["b_error"].tolist() if name == "b_value" else [math.nan] * len(texts)
        asides = ["" if math.isnan(error) else f"± {error:.2f}" for error in errors]
        columns.append(list(map(Cell, texts, asides)))
    headers = [name.capitalize() if name in ("specimen", "stage") else name for name in names]
    headers += [described(name).label for name in numbers]
    return Printed(caption, headers, [list(row) for row in zip(*columns, strict=True)], len(names))


def _in_parts(columns: Sequence[str], most: int) -> list[Sequence[str]]:
    """Parts of about equal size."""
    size = math.ceil(len(columns) / math.ceil(len(columns) / most)) if columns else 1
    return [columns[start : start + size] for start in range(0, len(columns), size)]


def _numbers(table: Table, summary: Summary) -> list[str]:
    return [name for name in measured(table, summary.labels) if name != "b_error"]


def of_specimens(summary: Summary) -> list[Printed]:
    """A table for each topic. The first also has the labels."""
    table, topics = summary.specimens, dict[str, list[str]]()
    for name in _numbers(table, summary):
        topics.setdefault(_topic(name), []).append(name)
    by = [summary.by] * (summary.by in summary.labels)
    printed: list[Printed] = []
    for topic, columns in topics.items():
        for part in _in_parts(columns, _MOST_NUMBERS):
            labels = by if printed else list(dict.fromkeys([*by, *summary.labels]))
            printed.append(_printed(topic, table, ["specimen", *labels], part))
    return printed


def of_stages(summary: Summary, specimen: str) -> list[Printed]:
    if not summary.stages:
        return []
    own = take(summary.stages, summary.stages["specimen"] == specimen)
    numbers = [name for name in _OF_STAGES if name in _numbers(own, summary)]
    return [_printed("", own, ["stage"], numbers)] if row_count(own) else []


def of_groups(summary: Summary) -> list[Printed]:
    """A row per quantity: each group's mean and interval, and in the last part the test."""
    if not row_count(summary.groups):
        return []
    quantities, groups = summary.groups["quantity"].tolist(), as_text(summary.groups["group"])
    row_of = {pair: row for row, pair in enumerate(zip(quantities, groups, strict=True))}
    sizes = {group: summary.groups["specimens"][groups == group].max() for group in groups}
    tests = {name: row for row, name in enumerate(summary.comparisons.get("quantity", ()))}

    def mean(name: str, group: str) -> Cell:
        if (row := row_of.get((name, group))) is None:
            return Cell("–")
        middle, low, high = (
            described(name).text(summary.groups[key][row])
            for key in ("mean", "interval_low", "interval_high")
        )
        count = summary.groups["specimens"][row]
        asides = [f"{low} to {high}"] * (low != "–") + [f"n = {count:g}"] * int(
            count != sizes[group]
        )
        return Cell(middle, ", ".join(asides))

    def test(name: str) -> list[Cell]:
        effect, p = (
            summary.comparisons[key][tests[name]] if name in tests else math.nan
            for key in ("effect_size", "p_corrected")
        )
        return [Cell(Quantity("", decimals=2).text(effect)), Cell(p_text(p))]

    parts, printed = _in_parts(list(sizes), _MOST_GROUPS), []
    for part in parts:
        last = part is parts[-1]
        headers = ["Quantity", *(f"{shown(group)} (n = {sizes[group]:g})" for group in part)]
        rows = [
            [
                Cell(described(name).label),
                *(mean(name, group) for group in part),
                *test(name) * last,
            ]
            for name in dict.fromkeys(quantities)
        ]
        printed.append(Printed("", headers + ["Effect ω²", "Corrected p"] * last, rows))
    return printed


def findings(summary: Summary) -> str:
    """What the tests show, in a sentence or two."""
    tests = summary.comparisons
    p_values = dict(zip(tests.get("quantity", ()), tests.get("p_corrected", ()), strict=True))
    if not (tested := [name for name, p in p_values.items() if math.isfinite(p)]):
        return "The groups are described, but not tested."
    if differing := [described(name).name for name in tested if p_values[name] < 0.05]:
        return (
            f"The groups differ in {len(differing)} of the {len(tested)} quantities tested "
            f"(corrected p below 0.05): {'; '.join(differing)}."
        )
    return (
        f"None of the {len(tested)} quantities tested differs between the groups at a corrected p "
        "below 0.05. With few specimens, that does not show that the groups are alike."
    )
