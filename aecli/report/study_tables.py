"""A summary's tables as the study report prints them: in customary units, and a page wide."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from aecli.records.summary import ERRORS, LEFT_OUT, MINOR, Summary
from aecli.records.tables import Table, as_text, numbers, row_count, take
from aecli.report.answer import counted
from aecli.report.quantities import (
    SummaryColumn,
    corrected_p,
    described,
    measured,
    p_text,
    usual_of_stages,
)
from aecli.report.style import capitalized, label_title, shown

_MOST_NUMBERS = 8  # columns that fit beside the names on a printed page
_MOST_GROUPS = 4
_MOST_LISTED = 6  # specimens' values under their group's mean
# Each table's caption, and how the names of its columns begin. The first that fits is taken.
_TOPICS = {
    "Strength and stiffness": "peak_(?!time)|modulus|stiffness|poisson_|crack_",
    "Loading history": "peak_time|load_cycles|clock_|confining_|pore_|.*_start_load_share",
    "Peak frequency": "band_share",
    "Sizes of the events": "b_|completeness|highest_|threshold_|clipped_",
    "Fault and cloud": "located_|fault_|correlation_|dimension_",
    "Kinds of crack": "tensile|shear|compaction|events_with_mechanism",
    "Moment tensors": "events_with_tensor|median_",
}
_OF_LOCATED = ("Fault and cloud", "Kinds of crack", "Moment tensors")
# Columns with these endings are printed in brackets beside another. The text explains them.
_BRACKETED = {
    "_if_shear": "what pure shear would show on this array",
    "_lower_quartile": "the quartiles",
    "_upper_quartile": "the quartiles",
}
# Each check's name on the page, and the figure that shows it: the study's, or the specimen's own.
_SHOWN = {
    "hit_count": ("Number of hits", "study", "channels"),
    "hit_rate": ("Rate of hits", "own", "overview"),
    "dead_channel": ("Dead channel", "study", "channels"),
    "noisy_channel": ("Noisy channel", "study", "channels"),
    "clipped_channel": ("Clipped channel", "study", "channels"),
    "clipped_hits": ("Clipping", "study", "channels"),
    "gain": ("Level", "study", "channels"),
    "inverted_channel": ("Inverted channel", "own", "sensitivities"),
    "silent_channel": ("Silent channel", "own", "sensitivities"),
    "no_stage": ("Hits with no stage", "own", "stages"),
    "clock": ("Clock offset", "own", "stages"),
    "load_curve": ("Load curve", "study", "loads"),
}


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
    return next((topic for topic, of in _TOPICS.items() if re.match(of, column)), "Activity")


def _cells(table: Table, name: str) -> list[Cell]:
    """Beside a value stands its error, or in brackets the columns that go with it."""
    quantity, cells = described(name), []
    errors = numbers(table, ERRORS.get(name, ""))
    others = [numbers(table, name.removeprefix("median_") + ending) for ending in _BRACKETED]
    for value, error, *beside in zip(table[name].tolist(), errors, *others, strict=True):
        aside = " to ".join(map(quantity.text, filter(math.isfinite, beside)))
        aside = aside and f"({aside})"
        cells.append(Cell(quantity.text(value), aside or quantity.error_text(error, value)))
    return cells


def _printed(caption: str, table: Table, names: Sequence[str], figures: Sequence[str]) -> Printed:
    columns = [[Cell(shown(text, 200)) for text in as_text(table[name])] for name in names]
    columns += [_cells(table, name) for name in figures]
    headers = [capitalized(label_title(name)) for name in names]
    headers += [described(name).label for name in figures]
    stems = [name.removeprefix("median_") for name in figures]
    bracketed = {
        words for end, words in _BRACKETED.items() for stem in stems if stem + end in table
    }
    caption += "".join(f", and in brackets {words}" for words in bracketed)
    return Printed(caption, headers, [list(row) for row in zip(*columns, strict=True)], len(names))


def _in_parts(columns: Sequence[str], most: int) -> list[Sequence[str]]:
    """Parts of about equal size."""
    size = math.ceil(len(columns) / math.ceil(len(columns) / most)) if columns else 1
    return [columns[start : start + size] for start in range(0, len(columns), size)]


def _numbers(table: Table, summary: Summary) -> list[str]:
    unlisted = [*ERRORS.values(), *["load_cycles"] * all(numbers(table, "load_cycles") <= 1)]
    names = measured(table, summary.labels)
    return [name for name in names if name not in unlisted and not name.endswith(tuple(_BRACKETED))]


def of_specimens(summary: Summary) -> list[Printed]:
    """A table for each topic. The first also has the labels."""
    table, topics = summary.specimens, dict[str, list[str]]()
    for name in _numbers(table, summary):
        topics.setdefault(_topic(name), []).append(name)
    by = [summary.by] * (summary.by in summary.labels)
    printed: list[Printed] = []
    for topic, columns in topics.items():
        for place, part in enumerate(_in_parts(columns, _MOST_NUMBERS)):
            labels = by if printed else list(dict.fromkeys([*by, *summary.labels]))
            caption = topic + ", continued" * bool(place)
            printed.append(_printed(caption, table, ["specimen", *labels], part))
    return printed


def of_stages(summary: Summary, specimen: str) -> list[Printed]:
    if not summary.stages:
        return []
    own = take(summary.stages, summary.stages["specimen"] == specimen)
    usual = ["start_s", "start_load_share", *usual_of_stages(own), "location_error_m"]
    usual.insert(usual.index("b_value") + 1, "completeness_db")
    known = _numbers(own, summary)
    topics = {"": [name for name in usual if name in known]}
    if "located_events" in known:
        topics |= {each: [name for name in known if _topic(name) == each] for each in _OF_LOCATED}
    return [_printed(topic, own, ["stage"], names) for topic, names in topics.items() if names]


def of_groups(summary: Summary) -> list[Printed]:
    """A row per quantity: each group's mean, deviation and specimens, and then the test."""
    if not row_count(summary.groups):
        return []
    quantities, groups = summary.groups["quantity"].tolist(), as_text(summary.groups["group"])
    row_of = {pair: row for row, pair in enumerate(zip(quantities, groups, strict=True))}
    sizes = {group: summary.groups["specimens"][groups == group].max() for group in groups}
    tests = {name: row for row, name in enumerate(summary.comparisons.get("quantity", ()))}

    def mean(name: str, group: str) -> Cell:
        if (row := row_of.get((name, group))) is None:
            return Cell("–")
        quantity, own = described(name), {key: each[row] for key, each in summary.groups.items()}
        values = summary.members[name][as_text(summary.members[summary.by]) == group].tolist()
        values = sorted(filter(math.isfinite, values))
        aside = "; ".join(map(quantity.text, values)) if 1 < len(values) <= _MOST_LISTED else ""
        aside = aside or f"n = {len(values)}" * int(len(values) != sizes[group])
        deviation = quantity.error_text(own["standard_deviation"], own["mean"])
        return Cell(f"{quantity.text(own['mean'])} {deviation}".strip(), aside)

    def test(name: str) -> list[Cell]:
        effect, p = (
            summary.comparisons[key][tests[name]] if name in tests else math.nan
            for key in ("effect_size", "p_corrected")
        )
        note = summary.comparisons["note"][tests[name]] if math.isfinite(p) else ""
        return [Cell(SummaryColumn("", decimals=2).text(effect)), Cell(p_text(p), note)]

    parts, printed = _in_parts(list(sizes), _MOST_GROUPS), []
    for part in parts:
        last = part is parts[-1] and bool(corrected_p(summary))
        headers = [
            "Quantity",
            *(f"{shown(group, 80)} (n\xa0=\xa0{sizes[group]:g})" for group in part),
        ]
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
    """How many specimens there are, and what the tests show."""
    count, compared = row_count(summary.specimens), len(set(summary.members.get("specimen", ())))
    words = counted(count, "specimen")
    words += f", of which {compared} are compared." if 0 < compared < count else "."
    return f"{words} {_differences(summary)}" if summary.groups else words


def _differences(summary: Summary) -> str:
    if not (tested := corrected_p(summary)):
        return "The groups are described, but not tested."
    if differing := [described(name).name for name, p in tested.items() if p < 0.05]:
        return (
            f"The groups differ in {len(differing)} of the {len(tested)} quantities tested "
            f"(corrected p below 0.05): {'; '.join(differing)}."
        )
    return (
        f"None of the {len(tested)} quantities tested differs between the groups at a corrected p "
        "below 0.05. With few specimens, that does not show that the groups are alike."
    )


def entries(summary: Summary, minor: bool) -> list[dict[str, str]]:
    """The findings to list. A few clipped hits are `minor`, as nearly every failure has them."""
    rows = zip(*(summary.checks[name] for name in ("specimen", "check", "finding")), strict=True)
    return [
        dict(zip(("title", "owner", "figure"), _SHOWN[check], strict=True))
        | {"specimen": specimen, "finding": finding}
        for specimen, check, finding in rows
        if check in _SHOWN and (check == MINOR) == minor
    ]


def left_out(summary: Summary) -> dict[str, str]:
    absent = take(summary.checks, summary.checks["check"] == LEFT_OUT)
    return dict(zip(absent["specimen"].tolist(), absent["finding"].tolist(), strict=True))
