"""Refuses the table settings that apply to none of the tables that a command reads.

A value from a config file is let pass, since one config serves all the files of a study.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from aecli.errors import UsageError, listing, suggestion
from aecli.settings.acquire import TableSettings
from aecli.settings.base import flag
from aecli.settings.needs import COLUMNS, HEADER, WORKBOOK
from aecli.sources.tables import vocabulary
from aecli.sources.tables.headers import by_quantity
from aecli.sources.tables.pages import is_workbook


def check_quantities(settings: TableSettings, known: vocabulary.Vocabulary, what: str) -> None:
    """Refuse a --column or --unit for a quantity that `what`, a kind of table, does not hold."""
    for setting, entries in (("column", settings.column), ("unit", settings.unit)):
        names = dict.fromkeys(each.name for each in known if setting == "column" or not each.text)
        for name in by_quantity(entries, flag(setting)):
            if name not in names and setting not in settings.from_config:
                others = f", or name one of {listing(names, 8)}" if names else ""
                finding = f"{flag(setting)} {name} does nothing for {what}"
                raise UsageError(finding, f"Leave it out{others}")


def check_file_settings(settings: TableSettings, paths: Sequence[Path]) -> None:
    """Refuse a --sheet that no workbook has."""
    if settings.sheet is not None and "sheet" not in settings.from_config:
        from aecli.sources.tables.workbooks import sheet_names

        sheets = [name for path in paths if is_workbook(path) for name in sheet_names(path)]
        settings.check({WORKBOOK: sheets})
        if settings.sheet.casefold() not in map(str.casefold, sheets):
            remedy = suggestion(settings.sheet, sheets)
            raise UsageError(f"has no sheet '{settings.sheet}'", remedy, paths[0])


def check_label_settings(
    settings: TableSettings, manifest: Path | None, stages: Path | None, curves: Iterable[Path]
) -> None:
    """One set of settings serves all the tables of `label`, so each must apply to one of them."""
    curves = list(curves)
    curve_tables = [path for path in curves if path.suffix.lower() not in (".tdms", ".mat")]
    tables = [path for path in (manifest, stages, *curve_tables) if path]
    settings.check({COLUMNS: tables or curves, HEADER: curve_tables})
    check_file_settings(settings, [path for path in tables if path.is_file()])
    kinds = {
        "a manifest": vocabulary.MANIFEST + vocabulary.DIMENSIONS if manifest else (),
        "stages": vocabulary.STAGES if stages else (),
        "a load curve": vocabulary.LOAD_CURVE if curves else (),
    }
    what = " or ".join(name for name, quantities in kinds.items() if quantities)
    check_quantities(settings, tuple(each for kind in kinds.values() for each in kind), what)
