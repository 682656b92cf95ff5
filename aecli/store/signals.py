"""What recordings, hits and features have in common: their meta and their side tables.

Side tables are `parametric` (the AE system's own load inputs) and `load` (a labelled load curve).
"""

from typing import Any

import h5py

from aecli.records.meta import Meta
from aecli.records.tables import Table
from aecli.store.datasets import TableWriter, read_table, write_record
from aecli.store.files import StoredFile, reading, stamp
from aecli.store.history import History
from aecli.store.kinds import Facts


def _meta_of_schema_2(meta: dict[str, Any]) -> dict[str, Any]:
    extraction = meta["extraction"] and meta["extraction"] | {"rule_version": 1}
    return meta | {"detection": meta["detection"] or None, "extraction": extraction}


class SignalFile(StoredFile):
    def _read_header(self) -> None:
        self.meta = self._migrated("meta", Meta, {1: _meta_of_schema_2})

    def source_facts(self) -> Facts:
        names = ("source_format", "gain_db", "losses", "ended")
        return {name: getattr(self.meta, name) for name in names}

    def side_table(self, name: str) -> Table:
        """Empty if the file has none of that name."""
        with reading(self.path):
            return (
                read_table(self.file["tables"][name]) if name in self.file.get("tables", {}) else {}
            )

    def side_tables(self) -> dict[str, Table]:
        with reading(self.path):
            return {name: read_table(group) for name, group in self.file.get("tables", {}).items()}


def describe(
    file: h5py.File, kind: str, meta: Meta, side_tables: dict[str, Table], history: History
) -> None:
    """Complete a recording, hits or features file."""
    stamp(file, kind, history, meta.simulated)
    write_record(file, "meta", meta)
    for name, table in side_tables.items():
        TableWriter(file, f"tables/{name}").append(table)
