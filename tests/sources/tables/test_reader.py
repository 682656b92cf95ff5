"""The table reader, seen through hit tables: layouts, numbers, units, refusals and limits."""

import csv
import io
import logging
import zipfile
from unittest.mock import Mock

import numpy as np
import openpyxl
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st

from aecli import limits
from aecli.errors import AecliError, UsageError
from aecli.settings.acquire import AcquireSettings
from aecli.sources.tables import body, headers, lines, workbooks
from aecli.sources.tables.growing import GrowingTable
from aecli.store.hits import HitsFile

HEADER = "time_s,amplitude_db,counts\n"
ROWS = "".join(f"{row}.5,{40 + row % 50}.25,{row}\n" for row in range(200))


@pytest.fixture(params=["by cell", "as a grid", "by pandas"])
def filler(request, monkeypatch):
    """Rows enough to be parsed together, or none, so that a test takes each way."""
    if request.param == "by pandas":
        monkeypatch.setattr(body, "number_columns", lambda *_: None)
    return "" if request.param == "by cell" else ROWS


@st.composite
def saved_tables(draw):
    """A table of known values as some program would save it: its bytes and those values."""
    random = np.random.default_rng(draw(st.integers(0, 99)))
    count = draw(st.sampled_from([1, 3, 150]))
    columns = {
        ("Specimen", ""): random.choice(["007", "NA", "Grès 2", "a,b;c", 'the 5" core'], count),
        ("Time", "ms"): random.uniform(0, 1, count).round(5),
        ("Rise time", "µs"): random.integers(1, 5000, count),
        ("Abs. energy", "aJ"): random.lognormal(3, 6, count),
        ("depth", ""): random.normal(0, 1e3, count).round(2),
    }
    order = draw(st.permutations(list(columns)))
    separator, mark = draw(st.sampled_from(",;\t|")), draw(st.sampled_from(".,"))
    case = draw(st.sampled_from([str, str.lower, str.title]))
    pad = draw(st.sampled_from(["", " "]))
    names = [name if name == "depth" else case(name) for name, _ in order]
    style = draw(st.sampled_from(["{} ({})", "{} [{}]", "{}/{}", "{}_{}", "row"]))
    rows = [names, [unit for _, unit in order]]
    if style != "row":
        rows = [[style.format(*pair) if pair[1] else pair[0] for pair in zip(*rows, strict=True)]]
    for row in range(count):
        cells = [columns[name][row].item() for name in order]
        rows.append(
            [
                pad + each + pad if isinstance(each, str) else repr(each).replace(".", mark) + pad
                for each in cells
            ]
        )
    if draw(st.booleans()):
        rows.insert(
            draw(st.integers(len(rows) - count, len(rows))), draw(st.sampled_from([[], [""] * 5]))
        )
    title = draw(
        st.sampled_from([[], [["Core 7, dry"], []], [["Time:", "12:30"], ["Specimen", "7"]]])
    )
    text = io.StringIO()
    quoting = draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    ending = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=ending)
    tail = draw(st.sampled_from([[], [""]]))
    writer.writerows(row + tail if row else row for row in title + rows)
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return text.getvalue(), encoding, {name: values for (name, _), values in columns.items()}


@given(saved_tables())
def test_any_way_of_saving_gives_the_same_values(saved, read, table):
    text, encoding, true = table
    named = {"encoding": encoding} if encoding == "cp1252" else {}  # one è does not tell it
    _, found = read(saved(text, encoding=encoding), **named)
    assert set(found) == {"specimen", "time_s", "rise_time_s", "absolute_energy_aj", "depth"}
    assert found["specimen"].tolist() == true["Specimen"].tolist()
    np.testing.assert_allclose(found["time_s"], true["Time"] / 1e3, rtol=1e-14)
    np.testing.assert_array_equal(found["rise_time_s"], true["Rise time"] / 1e6)
    np.testing.assert_allclose(found["absolute_energy_aj"], true["Abs. energy"], rtol=1e-13)
    np.testing.assert_allclose(found["depth"], true["depth"], rtol=1e-14)


@given(st.integers(30, 600), st.integers(30, 600))
def test_the_size_of_a_block_changes_nothing(monkeypatch, hits, head, block):
    rows = "".join(f'{row}.5,{row},"two\nlines {row % 3}"\n\n' for row in range(80))
    text = "time_s,counts,note\n" + rows + "Total,3160,\n"
    monkeypatch.setattr(lines, "HEAD_CHARACTERS", head)
    monkeypatch.setattr(lines, "BLOCK_CHARACTERS", block)
    found = hits(text)
    assert found["counts"] == list(range(80))
    assert found["note"] == [f"two lines {row % 3}" for row in range(80)]


@given(
    st.lists(st.tuples(st.integers(0, 2000), st.binary(max_size=3)), max_size=6),
    st.integers(0, 2000),
)
def test_a_damaged_table_is_read_or_refused(tmp_path, read, changes, length):
    content = bytearray((HEADER + ROWS).encode())
    for place, new in changes:
        content[place : place + 1] = new
    (path := tmp_path / "damaged.csv").write_bytes(content[:length])
    try:
        assert len(read(path)[1]["specimen"]) <= 200 + len(changes)
    except AecliError as error:
        assert error.file == str(path) or error.file == path


@pytest.mark.parametrize(
    "text, encoding",
    [
        ("Rise [µs],state\n2,gesättigt\n2,größer\n", "cp1252"),
        ("Rise [µs],state\n2,groß\n", "cp1252"),
        ("上升时间(μs),state\n2,干燥\n", "gbk"),
        ("上升时间（微秒）,state\n2,饱和\n", "utf-16-le"),
        ("rise_time_us,state\n" + "2,dry\n" * 60_000 + "2,séché\n", "utf-8"),
    ],
    ids=["cp1252", "one word", "gbk", "utf-16", "late accent"],
)
def test_encodings(saved, hits, text, encoding):
    found = hits(saved(text, encoding=encoding))
    assert (found["rise_time_s"][-1], found["state"][-1]) == (2e-6, text.split(",")[-1].strip())


@pytest.mark.parametrize("form", ["{} ({})", "{} [{}]", "{}/{}"])
@pytest.mark.parametrize("taken_for", [None, "cp1250", "cp1251", "cp932"])
def test_a_micro_sign_is_read_whatever_the_encoding_is_taken_for(saved, hits, form, taken_for):
    header = ",".join(form.format(*each) for each in [("Rise time", "µs"), ("Amplitude", "µV")])
    found = hits(saved(f"Time/ms,{header}\n1,2,1000\n", encoding="cp1252"), encoding=taken_for)
    assert (found["rise_time_s"], found["amplitude_db"]) == ([2e-6], [pytest.approx(60)])


@pytest.mark.parametrize(
    "header, encoding",
    [
        ("Prüfzeit", "cp1252"),
        ("Déplacement", "cp1252"),
        ("Temp (°C)", "cp1252"),
        ("Gauge (µm/m)", "cp1252"),
        ("温度(℃)", "gbk"),
        ("Температура", "cp1251"),
    ],
)
def test_one_header_above_many_numbers_tells_the_encoding(saved, hits, header, encoding):
    rows = "".join(f"{row / 4:.3f};{row};{row / 100:.4f}\n" for row in range(200))
    path = saved(f"time_s;counts;{header}\n{rows}", encoding=encoding)
    assert hits(path)[header] == [row / 100 for row in range(200)]


def test_garbled_headers_are_met_with_the_flag_for_the_encoding(saved, hits):
    with pytest.raises(AecliError, match="--encoding NAME"):
        hits(saved("时间,振铃计数\n1,2\n", encoding="gbk"), encoding="cp1251")


def test_a_table_may_have_as_many_columns_as_the_limit(aecli, saved, tmp_path):
    names = ["counts", *(f"x{index}" for index in range(1, limits.COLUMNS))]
    path = saved(",".join(names) + "\n" + ",".join("1" * len(names)) + "\n")
    aecli("acquire", path, "-o", tmp_path / "hits.h5")
    with HitsFile(tmp_path / "hits.h5") as file:
        assert set(names) <= set(file.columns)


def test_another_encoding_is_given_by_flag(saved, hits):
    path = saved("counts,rock\n2,гранит\n", encoding="cp1251")
    assert hits(path, encoding="cp1251")["rock"] == ["гранит"]
    with pytest.raises(AecliError, match="--encoding"):
        hits(path, encoding="utf-8")
    with pytest.raises(UsageError, match="--encoding cannot be"):
        hits(path, encoding="hex")


@pytest.mark.parametrize(
    "cell, value",
    [("255E-1", 25.5), ("−1.5", -1.5), ("(1.5)", -1.5), ("1.5-", -1.5), ('"1,234.5"', 1234.5),
     ("1 234.5", 1234.5), ("４１.５", 41.5), ("41.5 dB", 41.5), ("", np.nan), ("n/a", np.nan),
     ("#DIV/0!", np.nan)],
)  # fmt: skip
def test_spellings_of_a_number(hits, filler, cell, value):
    np.testing.assert_equal(hits(f"{HEADER}0.5,{cell},1\n{filler}")["amplitude_db"][0], value)


@pytest.mark.parametrize("cell", ["about 41", "41.5 mV", "inf", "1e999", "4.1.5", "4\x001", "True"])
def test_a_cell_that_is_no_number_is_named(hits, filler, cell):
    with pytest.raises(AecliError, match=r"line 3 has .* under 'amplitude_db'"):
        hits(f"{HEADER}0.5,40.5,1\n0.6,{cell},1\n{filler}")


@pytest.mark.parametrize("cell, point, comma", [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)])
def test_an_ambiguous_mark_needs_a_flag_or_other_numbers(hits, cell, point, comma):
    text = f"counts;time_s\n{cell};"
    with pytest.raises(AecliError, match="--decimal"):
        hits(text + "2\n")
    assert hits(text + "2\n", decimal="point")["counts"] == [point]
    assert hits(text + "2\n", decimal="comma")["counts"] == [comma]
    assert hits(text + "0.25\n")["counts"] == [point]
    assert hits(text + "0,25\n")["counts"] == [comma]


def test_each_column_may_have_its_own_mark(hits, filler):
    found = hits("time_s;amplitude_db\n" + "0,5;4.05e1\n" * (len(filler) + 1))
    assert (found["time_s"][-1], found["amplitude_db"][-1]) == (0.5, 40.5)


@pytest.mark.parametrize(
    "row, message",
    [
        ("9.5,4", "has 2 cells, not 3"),
        ("9,5,41,5,2", "has 5 cells, not 3"),
        ('9.5,"41,2', "never closed"),
        ("counts,time_s,amplitude_db", "other columns"),
        ("Time (ms),amplitude_db,counts", "other columns"),
    ],
)
def test_a_row_that_does_not_fit_is_refused(hits, filler, row, message):
    with pytest.raises(AecliError, match=message):
        hits(f"{HEADER}0.5,40.5,1\n{filler}{row}\n")


def test_remarks_totals_and_repeated_headers_are_skipped_and_told(hits, filler, caplog):
    caplog.set_level(logging.INFO)
    rows = f"0.5,40,1\n# paused\n{HEADER}Sensor moved\n1.5,50,2\n{filler}Total,90,3\n"
    assert hits(HEADER + rows)["counts"] == [1, 2, *range(filler.count("\n"))]
    for told in (
        "line 3 as a comment",
        "line 4 as a repeated header",
        "line 5 as text",
        "a summary",
    ):
        assert told in caplog.text


def test_totals_under_a_text_column_are_no_specimen(hits):
    assert hits("specimen,counts\nA,1\nB,2\nSum,3\nMean,1.5\n")["specimen"] == ["A", "B"]
    assert hits("quality,counts\naverage,1\naverage,2\n")["counts"] == [1, 2]


def test_units_may_not_change_between_blocks(hits):
    block = "Time,Rise\ns,{}\n1,2\n"
    assert hits(block.format("us") * 2)["rise_time_s"] == [2e-6] * 2
    with pytest.raises(AecliError, match="units change on line 5"):
        hits(block.format("us") + block.format("ms"))


@pytest.mark.parametrize(
    "text",
    [
        "Time (s)  Rise time (us)  Counts\n1.5  20  3\n",
        "# Time [s] Rise [us] Counts\n1.5 20 3\n",
        "Time   Counts   Rise\n [s]            [us]\n----   ------   ----\n 1.5        3     20\n",
        "sep=;\nTime in s;Rise, us;Counts\n1,5;20;3\n",
        ",,\n,Timing,,Other\n,TIME_S,RISE_TIME_US,COUNTS\n,1.5,20,3\n",
    ],
)
def test_layouts(hits, text):
    assert hits(text) == {
        "specimen": ["table"],
        "time_s": [1.5],
        "rise_time_s": [2e-5],
        "counts": [3],
    }


@pytest.mark.parametrize(
    "header, finding",
    [
        ("Duration\n", "'Duration' has no unit"),
        ("Duration (ticks)\n", "'ticks', which is not a known unit"),
        ("Duration (us)\nms\n", "both us and ms"),
    ],
)
def test_a_missing_or_unknown_unit_needs_a_flag(hits, header, finding):
    with pytest.raises(AecliError, match=r"--unit duration=UNIT \(s, ms, us") as refusal:
        hits(header + "5\n")
    assert finding in str(refusal.value)
    assert hits(header + "5\n", unit={"duration": "ms"})["duration_s"] == [5e-3]


def test_a_flag_may_not_contradict_the_table(hits):
    with pytest.raises(AecliError, match="--unit duration is ms, but"):
        hits("Duration (us)\n5\n", unit={"duration": "ms"})
    with pytest.raises(UsageError, match="cannot be 'kN'"):
        hits("Duration\n5\n", unit={"duration": "kN"})


def test_rival_columns_need_a_flag(hits):
    text = "Amplitude (dB),Amp (mV)\n40,1\n"
    with pytest.raises(AecliError, match="--column amplitude="):
        hits(text)
    assert hits(text, column={"amplitude": "Amp"})["amplitude_db"] == pytest.approx([60])
    assert hits(text, column={"amplitude_db": "1"})["Amp (mV)"] == [1]


def test_a_mapping_reads_any_layout(hits):
    column = {"time": "Moment", "rise_time": "Montée", "specimen": "Éprouvette"}
    text = "Essai 3\nÉprouvette;Moment;Montée [ms]\nG1;2;0,5\n"
    found = hits(text, column=column, unit={"time": "min"})
    assert found == {"specimen": ["G1"], "time_s": [120], "rise_time_s": [5e-4]}
    assert hits("3 41\n4 52\n", column={"counts": "1"})["counts"] == [3, 4]
    with pytest.raises(AecliError, match="Use 'Moment'"):
        hits(text, column=column | {"time": "Momnet"})
    with pytest.raises(UsageError, match="Use 'rise_time'"):
        hits(text, column={"rise_tim": "Montée"})


def test_the_header_line_can_be_given(hits):
    text = "Channel,Counts,Amplitude (dB)\n2,900,70\n\ncounts,x\n5,1\n"
    assert hits(text, header_line=4)["counts"] == [5]


def test_the_sheet_with_the_table_is_found(hits):
    table = [["Time (s)", "Counts", "note"], [0.5, 3, 'a "b"\tc'], [1.5, None], [2.5]]
    found = hits({"Read me": [["Saved by the lab"]], "Data": table})
    np.testing.assert_equal(found["counts"], [3, np.nan, np.nan])
    assert found["note"] == ['a "b" c', "", ""]
    two = {"A": table, "B": table[:2]}
    with pytest.raises(AecliError, match="--sheet"):
        hits(two)
    assert hits(two, sheet="b")["time_s"] == [0.5]
    with pytest.raises(AecliError, match="has no sheet 'C'"):
        hits(two, sheet="C")


def test_a_merged_cell_stands_in_all_its_rows(saved, hits):
    rows = [["Specimen", "Rise", "Counts"], [None, "us"], ["A", 1, 1], [None, 2, 2], ["B", 3, 3]]
    book = openpyxl.load_workbook(path := saved({"Data": rows}))
    for cells in ("A1:A2", "C1:C2", "A3:A4"):
        book.active.merge_cells(cells)
    book.save(path)
    assert hits(path)["specimen"] == ["A", "A", "B"]


@pytest.mark.parametrize(
    "content, message",
    [
        (b"", "is empty"),
        (HEADER.encode(), "no rows"),
        (bytes(range(256)) * 9, "--encoding NAME"),
        (b"PK\x03\x04 cut", "is not a whole Excel workbook"),
        (b"\xd0\xcf\x11\xe0 old", "or has a password"),
        (b"specimen,file\nA,a.wav\n", "no AE feature"),
        (b"counts\n" + b"1" * (limits.LINE_CHARACTERS + 1), "characters in a line"),
        (b"counts" + b",x" * limits.COLUMNS + b"\n1" + b",1" * limits.COLUMNS, "columns are more"),
        (b"counts,note\n1," + b"x" * (limits.CELL_CHARACTERS + 1), "characters in a cell"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_and_limits(aecli, tmp_path, content, message):
    (path := tmp_path / "bad.csv").write_bytes(content)
    error = aecli("acquire", path, "-o", tmp_path / "out.h5", code=1).err
    assert message in " ".join(error.split())
    assert list(tmp_path.iterdir()) == [path]


def test_a_workbook_that_unpacks_to_too_much_is_refused_unread(saved, hits):
    path = saved({"Data": [["counts"], [1]]})
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        book.writestr("xl/sharedStrings2.xml", bytes(limits.WORKBOOK_PART_BYTES + 1))
    with pytest.raises(AecliError, match="unpacked bytes"):
        hits(path)


def test_a_list_in_another_column_is_no_decimal_comma(hits):
    assert hits('amplitude_db,sensors\n41.250,"1,2"\n')["amplitude_db"] == [41.25]


def test_a_point_among_decimal_commas_marks_thousands(hits, filler):
    rows = filler.replace(",", ";").replace(".", ",")
    assert hits(f"time_s;amplitude_db;counts\n0,5;40,5;1.234\n{rows}")["counts"][0] == 1234


def test_an_excel_97_workbook(tmp_path, hits):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Hits")
    for row, cells in enumerate([["Specimen", "Rise (µs)"], [7, 2.5], [None, 4]], start=2):
        for column, cell in enumerate(cells, start=1):
            if cell:
                sheet.write(row, column, cell)
    sheet.merge(3, 4, 1, 1)
    book.save(path := tmp_path / "hits.xls")
    assert hits(path) == {"specimen": ["7", "7"], "rise_time_s": [2.5e-6, 4e-6]}
    assert hits(path, column={"rise_time": "3"}) == hits(path)
    path.write_bytes(path.read_bytes()[:-600])
    with pytest.raises(AecliError, match=r"not a whole Excel workbook.* or CSV\.$"):
        hits(path)


def test_a_stray_cell_at_the_end_of_a_sheet_is_refused_quickly(saved, hits):
    book = openpyxl.load_workbook(path := saved({"Data": [["counts"], [1]]}))
    book.active["XFD1048576"] = "x"
    book.save(path)
    with pytest.raises(AecliError, match="limit"):
        hits(path)


def test_utf_16_needs_no_byte_order_mark(saved, hits):
    assert hits(saved("time_s,counts\n1,2\n3,4\n", encoding="utf-16-le"))["time_s"] == [1, 3]


def test_a_lone_degree_sign_is_no_obstacle(saved, hits):
    assert hits(saved("time_s,counts,Temp (°C)\n1,2,3\n", encoding="cp1252"))["counts"] == [2]


def test_a_late_sign_of_another_encoding_does_not_end_a_followed_table(saved):
    path = saved("counts,note\n" + "1,dry\n" * 1500)
    table = GrowingTable(path, AcquireSettings())
    assert sum(map(len, table.poll())) == 1500
    with path.open("ab") as file:
        file.write("2,séché\n".encode())
    assert table.poll()[0].table["counts"].tolist() == [2]


def test_a_workbook_that_makes_its_library_panic_is_called_damaged(saved, hits, monkeypatch):
    class PanicException(BaseException):
        pass

    def fail(error):
        def from_filelike(file):
            raise error

        monkeypatch.setattr(workbooks, "CalamineWorkbook", Mock(from_filelike=from_filelike))
        hits({"Data": [["counts"], [1]]})

    with pytest.raises(AecliError, match=r"table\.xlsx: is not a whole Excel workbook"):
        fail(PanicException("index out of bounds"))
    with pytest.raises(NameError):  # a slip of ours
        fail(NameError())


def test_an_everyday_label_does_not_bring_a_vendors_units(hits):
    with pytest.raises(AecliError, match="'Amplitude' has no unit, 'Duration' has no unit"):
        hits("set_id,ParamID,time_s,Amplitude,Duration\n1,1,1,0.5,0.1\n")


def test_a_remark_on_a_feature_is_passed_over(hits):
    assert hits("Time (rel) (ms),Amplitude (peak)\n,dB\n5,40\n") == {
        "specimen": ["table"],
        "time_s": [0.005],
        "amplitude_db": [40],
    }


def test_rows_with_dates_are_not_searched_for_headers(hits):
    rows = [f"2026-03-01 10:00:{second:02}.5,{40 + second % 2}.5\n" for second in range(60)]
    hits("Time,amplitude_db\n" + rows[0])
    searches = headers.recognise.cache_info().misses
    table = hits("Time,amplitude_db\n" + "".join(rows))
    np.testing.assert_equal(np.diff(table["time_s"]), np.ones(59))
    assert headers.recognise.cache_info().misses == searches


@pytest.mark.parametrize("cell", ["-", "n/a", "NA", "#N/A"])
def test_a_missing_value_leaves_rows_to_be_parsed_together(monkeypatch, hits, cell):
    monkeypatch.setattr(body.Body, "_by_cell", None)
    assert np.isnan(hits(f"{HEADER}0.5,{cell},1\n{ROWS}")["amplitude_db"]).sum() == 1
