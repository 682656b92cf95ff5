"""What recordings, hits and features have in common: their meta and their side tables.

Side tables are `parametric` (the AE system's own load inputs) and `load` (a labelled load curve).
"""

import h5py

from aecli.records.meta import Meta
from aecli.records.tables import Table
from aecli.store.datasets import TableWriter, read_record, read_table, write_record
from aecli.store.files import StoredFile, reading, stamp
from aecli.store.history import History
from aecli.store.kinds import Facts


class SignalFile(StoredFile):
    def _read_header(self) -> None:
        self.meta = read_record(self.file, "meta", Meta)

    def source_facts(self) -> Facts:
        names = ("source_format", "gain_db", "losses", "ended")
        return {name: getattr(self.meta, name) for name in names}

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
