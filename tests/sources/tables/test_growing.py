import time
from itertools import accumulate
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aecli.errors import AecliError
from aecli.records.tables import concatenate
from aecli.settings.acquire import AcquireSettings
from aecli.sources.live.feed import Unreadable
from aecli.sources.tables import bad_rows, growing
from aecli.sources.tables.cells import DAY_S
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
    [
        (LISTING, "ascii"),
        (SPREADSHEET, "utf-8"),
        (NUMBERED, "utf-16"),
        (TOTALLED, "ascii"),
        (NUMBERED.replace("\n", "\r"), "ascii"),
    ],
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
    batches += table.finish()
    source, finished = read(path)
    # A lone first row with the ID 1 passes for a listing's hit, whose ID is not kept.
    grown = concatenate([hits.table for hits in batches])
    np.testing.assert_equal(grown | {"ID": 0}, finished | {"ID": 0})
    assert len(finished["specimen"]) == 40
    assert table.source.meta.convention == source.meta.convention


def test_a_line_is_given_as_soon_as_it_is_whole(saved, caplog):
    path = saved("time_s,counts\n")
    table = GrowingTable(path, AcquireSettings())
    assert (table.poll(), table.source) == ([], None)
    append(path, b"1.5,1")
    assert table.poll() == []
    append(path, b"2\n2.5,3")
    assert [hits.table["counts"].tolist() for hits in table.poll()] == [[12]]
    table.finish()
    assert "last line is unfinished" in caplog.text
    assert table.source.findings().losses == {"bad_rows": 1}


def grown(path, saves, **settings):
    """The hits and the losses of a table that is saved with each of these contents in turn."""
    table, batches = GrowingTable(path, AcquireSettings(**settings)), []
    for content in saves:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        while hits := table.poll():
            batches += hits
    batches += table.finish()
    return concatenate([hits.table for hits in batches]), table.source.findings().losses


@pytest.mark.parametrize("settling", [3, 1000])
@pytest.mark.parametrize(
    ("encoding", "label"), [("gbk", "花岗岩"), ("utf-8", "Rückfahrt"), ("cp1252", "Riß")]
)
def test_a_label_keeps_its_form_however_late_it_comes(
    saved, monkeypatch, settling, encoding, label
):
    monkeypatch.setattr(growing, "_SETTLING_LINES", settling)
    labels = ["none"] * 5 + [label] * 25
    rows = [f"{n}.5,50,{each}\n".encode(encoding) for n, each in enumerate(labels)]
    rows[20] = b"20.5,5\xff,none\n"
    saves = accumulate(rows, initial=b"time_s,amplitude_db,rock\n")
    hits, losses = grown(saved(""), saves)
    assert (hits["rock"].tolist(), losses) == (labels[:-1], {"bad_rows": 1})


@pytest.mark.parametrize("settling", [3, 1000])
@pytest.mark.parametrize("footer", ["Hits,{},1,2", "{} hits", "End of {} rows"])
def test_a_footer_that_moves_on_costs_no_hit(saved, monkeypatch, caplog, settling, footer):
    monkeypatch.setattr(growing, "_SETTLING_LINES", settling)
    rows = [f"{n}.5,1,40\n" for n in range(50)]
    saves = (
        f"time_s,channel,counts\n{''.join(rows[:n])}{footer.format(n)}\n" for n in (20, 30, 50)
    )
    hits, losses = grown(saved(""), saves)
    assert (len(hits["time_s"]), losses) == (50, {"bad_rows": 1})
    assert caplog.text.count("left out") == 1


@pytest.mark.parametrize("cut", [2, 15, 16, 30])
def test_text_in_a_further_column_of_numbers_costs_only_its_cell(saved, caplog, cut):
    rows = ["time_s,counts,temp,note\n"]
    rows += [f"{n},3,{'ERR' if n == 15 else 20.5},{'odd' * (n == 20)}\n" for n in range(29)]
    hits, losses = grown(saved(""), ["".join(rows[:cut]), "".join(rows)])
    np.testing.assert_equal(hits["temp"], np.where(np.arange(29) == 15, np.nan, 20.5))
    assert (hits["note"][20], losses) == ("odd", {"bad_cells": 1})
    assert "line 17 has text" in caplog.text


def test_a_garbled_cell_of_a_listing_costs_no_other_hit(saved):
    garbled = LISTING.replace("  1 30.25", "  1;2 30.25").replace("12 75", "12 755")
    hits, losses = grown(saved(""), [garbled[:300], garbled])
    assert (len(hits["time_s"]), losses) == (39, {"bad_cells": 1, "bad_rows": 1})


@settings(max_examples=40)
@given(
    wrong=st.tuples(st.integers(20, 50), st.sampled_from([-1, 0.55, 5599.5])),
    channels=st.integers(1, 4),
    cuts=st.lists(st.integers(3, 60), max_size=8),
)
def test_one_wrong_time_costs_only_its_row(saved, wrong, channels, cuts):
    times_s = np.arange(60) / 2
    rows = [f"{time_s},{n % channels},3\n" for n, time_s in enumerate(times_s)]
    rows[wrong[0]] = f"{wrong[1]},{wrong[0] % channels},3\n"
    saves = ("time_s,channel,counts\n" + "".join(rows[:end]) for end in [2, *sorted(cuts), 60])
    hits, losses = grown(saved(""), saves)
    assert hits["time_s"].tolist() == np.delete(times_s, wrong[0]).tolist()
    assert losses == {"bad_rows": 1}


@pytest.mark.parametrize(
    "rows",
    [
        [(0, 1), (5, 1), (2, 2), (6, 1), (9, 3), (7, 1), (900, 1)],  # saved a channel at a time
        [(time_s, 1) for time_s in np.random.default_rng(0).permutation(100)],
    ],
)
def test_rows_that_are_only_out_of_order_are_kept(saved, rows):
    header, lines = "time_s,channel\n", "".join(f"{time_s},{n}\n" for time_s, n in rows)
    hits, losses = grown(saved(""), [header + lines])
    assert (len(hits["time_s"]), losses) == (len(rows), {})


def test_a_hit_after_a_pause_is_given_once_that_much_time_has_passed(saved, monkeypatch):
    monkeypatch.setattr(bad_rows, "time", SimpleNamespace(monotonic=lambda: now_s))
    table, given = GrowingTable(path := saved("time_s,counts\n"), AcquireSettings()), []
    for now_s, row in [(0, b"1,3\n"), (60, b"61,3\n"), (61, b"91,3\n"), (90, b"")]:
        append(path, row)
        given += [(now_s, hits.table["time_s"].item()) for hits in table.poll()]
    assert given == [(0, 1), (60, 61), (90, 91)]


@pytest.mark.parametrize("settling", [3, 1000])
def test_a_table_may_be_saved_anew_but_not_with_other_hits(saved, monkeypatch, settling):
    def counts(end, total, first=0):
        saved("specimen,counts\n" + "".join(f"A,{n}\n" for n in range(first, end)) + total)
        return [count for hits in table.poll() for count in hits.table["counts"]]

    monkeypatch.setattr(growing, "_SETTLING_LINES", settling)
    table = GrowingTable(saved(""), AcquireSettings())
    assert counts(100, "Total,4950\n") == list(range(100))
    with pytest.raises(Unreadable, match="shortened"):
        counts(50, "")
    assert counts(103, "Total,5253\n") == [100, 101, 102]
    with pytest.raises(AecliError, match="rewritten with other hits"):
        counts(300, "", first=1)


BAD_ROWS = [
    b"23:59:58,1,4O",
    b"23:59:58,,40",
    b"23:59:58,1.5,40",
    b"23:5,1,40",
    b"ERROR,1,40",
    b"23:59:58,1",
    b"23:59:58,1,423:59:59,1,40",
    b'23:59:58,1,"40',
    b"23:59:58,1,4\xff",
    b"23:59:58,1," + b"x" * 2000,
    b"23:59:58,1,400",
    b"ERR,ERR,ERR",
]


@settings(max_examples=60)
@given(
    bad=st.dictionaries(st.integers(1, 78), st.sampled_from(BAD_ROWS), min_size=1, max_size=4),
    cuts=st.lists(st.integers(0, 1300), max_size=6),
    settling=st.sampled_from([30, 1000]),
)
def test_bad_rows_are_counted_and_cost_no_other_row(monkeypatch, saved, bad, cuts, settling):
    monkeypatch.setattr(growing, "_SETTLING_LINES", settling)
    times_s = DAY_S - 40 + np.arange(80)  # a clock that passes midnight must not count it twice
    rows = [time.strftime("%H:%M:%S,1,40\n", time.gmtime(each)).encode() for each in times_s]
    content = b"time,channel,amplitude_db\n" + b"".join(
        bad[number] + b"\n" if number in bad else row for number, row in enumerate(rows)
    )
    path = saved("")
    table, batches = GrowingTable(path, AcquireSettings()), []
    for start, stop in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
        append(path, content[start:stop])
        batches += table.poll()
    batches += table.finish()
    found = concatenate([hits.table for hits in batches])
    assert found["time_s"].tolist() == np.delete(times_s, list(bad)).tolist()
    assert table.source.findings().losses == {"bad_rows": len(bad)}


@pytest.mark.parametrize("junk", [b"\0" * 9 + b"\1", b"\xff\xfe\0\0\x81", b"\1\2\3\4\5\6\xff" * 9])
def test_bytes_that_are_no_text_are_a_bad_row(saved, junk):
    start = b"time_s,counts\n1,3\n"
    hits, losses = grown(saved(""), [start, start + junk + b"\n2,3\n"])
    assert (hits["time_s"].tolist(), losses) == ([1, 2], {"bad_rows": 1})


@pytest.mark.parametrize(
    ("rows", "finding"),
    [
        ("1,x\n" * 20, "line 2 has 'x'"),
        ("1,2\n" * 20 + "counts,time_s\n2,1\n", "other columns"),
    ],
)
def test_a_fault_of_the_whole_table_is_no_bad_row(saved, rows, finding):
    with pytest.raises(AecliError, match=finding):
        GrowingTable(saved("time_s,counts\n" + rows), AcquireSettings()).poll()


def test_a_fault_is_named_once_more_rows_cannot_mend_it(saved):
    path = saved("time_s,Duration\n1,2\n")
    table = GrowingTable(path, AcquireSettings())
    assert table.poll() == []
    with pytest.raises(AecliError, match="--unit duration"):
        table.poll(last=True)
    append(path, b"1,2\n" * 20)
    with pytest.raises(AecliError, match="--unit duration"):
        table.poll()
