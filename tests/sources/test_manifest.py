import pytest

from aecli.errors import AecliError
from aecli.records.signals import Stage
from aecli.settings.tables import TableSettings
from aecli.sources.manifest import ManifestRow, read_manifest, read_stages


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return tmp_path / "table.csv"

    return save


def test_the_pla_study(data):
    rows = read_manifest(data / "pla-tension/manifest.csv")
    assert len(rows) == 17 and all(row.file.is_file() and row.load.is_file() for row in rows)
    assert {row.labels["direction_deg"] for row in rows} == {"0", "45", "90", ""}
    stages = read_stages(data / "pla-tension/stages.csv")
    assert len(stages) == 34 and stages[1] == Stage("P0_2", "rupture", 344.325271, 366)


CLEAN = "specimen,file,load,water\n007,ae/a  1.wav,a.csv,0.5\nNA,b.wav,,\n#3,c.wav,,20\n"
SPREADSHEET = """# simulated, all of it
SPECIMEN;FILE;LOAD;WATER
;;;%
007 ;ae\\a  1.wav;a.csv;0,5
;;;
NA;b.wav;;n/a
# gone
#3;c.wav;;20,0
Total;;;20,5
"""
CHINESE = """砂岩试验
试样编号\t文件\t载荷曲线\twater
007\tae/a  1.wav\ta.csv\t0.5
NA\tb.wav
#3\tc.wav\t\t20"""


@pytest.mark.parametrize(
    "text, encoding",
    [(CLEAN, "utf-8"), (SPREADSHEET, "utf-8-sig"), (CHINESE, "gbk")],
    ids=["clean", "spreadsheet", "Chinese"],
)
def test_manifests_as_people_save_them(saved, tmp_path, text, encoding):
    assert read_manifest(saved(text, encoding)) == [
        ManifestRow("007", tmp_path / "ae/a  1.wav", tmp_path / "a.csv", {"water": "0.5"}),
        ManifestRow("NA", tmp_path / "b.wav", None, {"water": ""}),
        ManifestRow("#3", tmp_path / "c.wav", None, {"water": "20"}),
    ]


def test_one_label_in_two_spellings_is_one_class(saved, caplog):
    rows = read_manifest(saved("specimen,state\nA,Dry\nB,dry\nC,dry\nD,none\n"))
    assert [row.labels["state"] for row in rows] == ["dry", "dry", "dry", "none"]
    assert "'Dry' is read as 'dry'" in caplog.text


def test_the_flags_of_a_load_curve_leave_the_manifest_alone(saved):
    settings = TableSettings(column={"load": "2"}, unit={"load": "kN"}, header_line=9, sheet="x")
    [row] = read_manifest(saved("specimen,Load (kN)\nA,50\n"), settings)
    assert row == ManifestRow("A", None, None, {"Load (kN)": "50"})


@pytest.mark.parametrize(
    "text, message",
    [
        ("name,file\nA,a.wav\n", "--column specimen="),
        ("specimen,file\nA,a.wav\n,b.wav\n", "line 3 has no value under 'specimen'"),
        ("specimen,water\nA,0,5\n", "line 2 has 3 cells"),
    ],
)
def test_bad_manifests(saved, text, message):
    with pytest.raises(AecliError, match=message):
        read_manifest(saved(text))


def test_a_missing_manifest(tmp_path):
    with pytest.raises(AecliError, match=r"none\.csv: cannot be read"):
        read_manifest(tmp_path / "none.csv")


def test_stages_in_other_units(saved):
    stages = read_stages(saved("Specimen;Stage;Start (min);End\n01;yield;0,5;00:01:30\n"))
    assert stages == [Stage("01", "yield", 30, 90)]


@pytest.mark.parametrize(
    "row, message",
    [("A,b,9,20", "line 2 and line 3 overlap"), ("A,b,20,15", "ends before"), ("A,b,10,", "end_s")],
)
def test_bad_stages(saved, row, message):
    with pytest.raises(AecliError, match=message):
        read_stages(saved(f"specimen,stage,start_s,end_s\nA,a,0,10\n{row}\n"))
