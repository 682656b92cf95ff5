from dataclasses import replace

import numpy as np
import pytest

from aecli.records.signals import as_read
from aecli.records.tables import concatenate
from aecli.settings.acquire import AcquireSettings
from aecli.sources.tables.source import read_text_source


@pytest.fixture
def saved(tmp_path):
    """Write a text, or a dict of sheets with their rows, and return the path."""

    def save(content, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        if isinstance(content, str):
            path.write_bytes(content.encode(encoding))
            return path
        import openpyxl

        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in content.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(path := path.with_suffix(".xlsx"))
        return path

    return save


@pytest.fixture
def read(saved):
    """Read a text or paths as `acquire` would: the source, and its table of hits or its samples."""

    def read(*contents, **settings):
        paths = [saved(each) if isinstance(each, str | dict) else each for each in contents]
        source = read_text_source(paths, AcquireSettings(**settings))
        if hasattr(source, "blocks"):
            return source, np.concatenate([block.samples for block in source.blocks], axis=1)
        table = concatenate([hits.table for hits in source.batches])
        meta, side_tables = as_read(source)
        return replace(source, meta=meta, side_tables=side_tables), table

    return read


@pytest.fixture
def hits(read):
    """Like `read`, but only the hits' columns, as lists."""
    return lambda *contents, **settings: {
        name: column.tolist() for name, column in read(*contents, **settings)[1].items()
    }
