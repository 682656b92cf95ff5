"""A summary: a row per specimen and per stage, and the comparison of groups."""

from aecli.records.summary import Summary
from aecli.records.tables import Table, row_count
from aecli.store.kinds import NUMBER, TEXT, Checks, Facts, Kind, is_table, rows_of


def _check(summary: Summary) -> Checks:
    texts = dict.fromkeys(["specimen", *summary.labels], TEXT)
    whole = is_table(summary.specimens, hits=NUMBER, **texts)
    yield "specimens", whole and row_count(summary.specimens) > 0
    yield "stages", not summary.stages or is_table(summary.stages, stage=TEXT, specimen=TEXT)
    texts = dict.fromkeys(("specimen", "check", "finding"), TEXT)
    yield "checks", not summary.checks or is_table(summary.checks, **texts)
    yield "channels", not summary.channels or is_table(summary.channels, specimen=TEXT, hits=NUMBER)
    yield "shapes", not summary.shapes or is_table(summary.shapes, specimen=TEXT, load_share="f")
    if summary.by:
        yield "members", is_table(summary.members, **{"specimen": TEXT, summary.by: TEXT})
        yield "groups", is_table(summary.groups, quantity=TEXT, group=TEXT, mean="f")
        yield "comparisons", is_table(summary.comparisons, quantity=TEXT, p_corrected="f")


def _tables(summary: Summary) -> dict[str, Table]:
    names = ("specimens", "stages", "members", "groups", "comparisons", "checks", "channels")
    return {name: table for name in names if (table := getattr(summary, name))}


def _facts(summary: Summary) -> Facts:
    names = ("specimens", "stages", "groups", "comparisons", "checks")
    tables = {name: rows_of(getattr(summary, name)) for name in names}
    return {"labels": summary.labels, "by": summary.by or None, **tables, "notes": summary.notes}


KIND = Kind(
    content=Summary,
    facts=_facts,
    tables=lambda summary: [summary.specimens],
    named_tables=_tables,
    checks={Summary: _check},
)
