import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aecli.errors import AecliError
from aecli.records.tables import concatenate
from aecli.settings.acquire import AcquireSettings
from aecli.sources.tables import growing
from aecli.sources.tables.growing import GrowingTable

LISTING = "Version V5\r\n\r\n128 0.0 Running\r\n ID SSSSSSSS.mmmuuun CH RISE AMP\r\n" + "".join(
    f"  1 {row}.25 {row % 4} 12 {40 + row}\r\n  2 {row}.5\r\n" for row in range(40)
)
SPREADSHEET = "Core 7\nTime;Rise;Counts;note\ns;µs;;\n" + "".join(
    f'{row},5;2;{row};"two\nlines é"\n' for row in range(40)
)
TOTALLED = "specimen,counts\n" + "A,1\n" * 38 + "Max,1\nB,1\nTotal,40\n"
NUMBERED = "ID,CH,RISE,AMP\n" + "".join(f"{row},1,20,45\n" for row in range(1, 41))


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


@pytest.mark.parametrize(
    "text, encoding",
    [(LISTING, "ascii"), (SPREADSHEET, "utf-8"), (NUMBERED, "utf-16"), (TOTALLED, "ascii")],
)
@settings(max_examples=8)
@given(cuts=st.lists(st.integers(0, 1200), max_size=15), settling=st.sampled_from([30, 1000]))
def test_any_way_of_growing_gives_the_finished_table(
    monkeypatch, saved, read, text, encoding, cuts, settling
):
    monkeypatch.setattr(growing, "_SETTLING_LINES", settling)
    content, path = text.encode(encoding), saved("")
    table, batches = GrowingTable(path, AcquireSettings()), []
    for start, stop in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
        append(path, content[start:stop])
        batches += table.poll()
    table.finish()
    source, finished = read(path)
    # A lone first row with the ID 1 passes for a listing's hit, whose ID is not kept.
    grown = concatenate([hits.table for hits in batches])
    np.testing.assert_equal(grown | {"ID": 0}, finished | {"ID": 0})
    assert len(finished["specimen"]) == 40
    assert table.meta.convention == source.meta.convention


def test_a_line_is_given_as_soon_as_it_is_whole(saved, caplog):
    path = saved("time_s,counts\n")
    table = GrowingTable(path, AcquireSettings())
    assert (table.poll(), table.meta) == ([], None)
    append(path, b"1.5,1")
    assert table.poll() == []
    append(path, b"2\n2.5,3")
    assert [hits.table["counts"].tolist() for hits in table.poll()] == [[12]]
    table.finish()
    assert "last line is unfinished" in caplog.text


def test_a_rewritten_file_is_refused(saved):
    table = GrowingTable(saved("time_s,counts\n1,2\n"), AcquireSettings())
    assert len(table.poll()) == 1
    saved("time_s,counts\n7,8\n9,9\n")
    with pytest.raises(AecliError, match="rewritten"):
        table.poll()


def test_a_fault_is_named_once_more_rows_cannot_mend_it(saved):
    path = saved("time_s,Duration\n1,2\n")
    table = GrowingTable(path, AcquireSettings())
    assert table.poll() == []
    with pytest.raises(AecliError, match="--unit duration"):
        table.finish()
    append(path, b"1,2\n" * 20)
    with pytest.raises(AecliError, match="--unit duration"):
        table.poll()
