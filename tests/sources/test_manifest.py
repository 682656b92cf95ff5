import pytest

from aecli.errors import AecliError
from aecli.records.meta import Stage
from aecli.settings.acquire import TableSettings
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


@pytest.mark.parametrize(
    "labels, encoding",
    [
        (["гранит", "песчаник"], "cp1251"),
        (["Grès", "granité"], "cp1252"),
        (["花岗岩", "砂岩"], "gbk"),
        (["干燥", "饱和"], "gbk"),
        (["花崗岩", "砂岩"], "cp932"),
        (["гранит", "砂岩"], "utf-16"),
    ],
)
def test_short_manifests_in_the_encodings_of_windows(saved, labels, encoding):
    rows = read_manifest(saved("specimen,rock\nA,{}\nB,{}\n".format(*labels), encoding))
    assert [row.labels["rock"] for row in rows] == labels


@pytest.mark.parametrize(
    "typed, decimal, read",
    [
        ("1 1,000 10", None, "1 1,000 10"),
        ("1 1.000 10", None, "1 1.000 10"),
        ("1 1,000 1000", "point", "1 1000 1000"),
        ("1 1,000 2.5", None, "1 1000 2.5"),
        ("1,000.5 1.000,5 2,000,000", None, "1000.5 1000.5 2000000"),
        ("1,250 1,25 1,25", None, "1.25 1.25 1.25"),
    ],
)
def test_a_thousand_is_not_one(saved, typed, decimal, read):
    text = "specimen;cycles\n" + "".join(f"S{i};{each}\n" for i, each in enumerate(typed.split()))
    rows = read_manifest(saved(text), TableSettings(decimal=decimal))
    assert [row.labels["cycles"] for row in rows] == read.split()


def test_specimens_are_merged_by_case_and_by_nothing_else(saved):
    rows = read_manifest(saved("specimen,file\ns4,a\nS4,b\nS4,c\n1.1,d\n1.10,e\n"))
    assert [row.specimen for row in rows] == ["S4", "S4", "S4", "1.1", "1.10"]
    with pytest.raises(AecliError, match="overlap"):
        read_stages(saved("specimen,stage,start_s,end_s\nA,a,0,10\na,b,5,20\n"))


def test_dimensions_and_sensors(saved, tmp_path):
    text = (
        "specimen;sensors;Diameter (cm);area_mm2;Height [mm]\nA;a.csv;5,0;;100\nA;;;;\nB;;;900;80\n"
    )
    first, second, cube = read_manifest(saved(text))
    assert first.area_m2 == second.area_m2 == pytest.approx(1963.495e-6)
    assert (first.sensors, second.sensors, second.length_m) == (tmp_path / "a.csv", None, 0.1)
    assert (cube.area_m2, cube.length_m) == (900e-6, 0.08)
    assert cube.labels == {"Diameter (cm)": "", "area_mm2": "900", "Height [mm]": "80"}


@pytest.mark.parametrize(
    "rows, message",
    [
        ("A,50,\nB,,", "no diameter or area for B"),
        ("A,0,", "line 2 has '0' under 'diameter_mm', which is not above 0"),
        ("A,wide,", "not a number"),
        ("A,50,2500", "not that of its diameter"),
        ("A,50,\na,54,", "differ in their diameter"),
        ('A,,"1,963"', "--decimal"),
    ],
)
def test_bad_dimensions(saved, rows, message):
    with pytest.raises(AecliError, match=message):
        read_manifest(saved(f"specimen,diameter_mm,area_mm2\n{rows}\n"))


def test_a_setting_may_be_headed_in_words(saved):
    (row,) = read_manifest(saved("specimen,Label.Clock Offset S,No. of cycles\nA,-0.35,3\n"))
    assert (row.cells, row.labels) == ({"label": {"clock_offset_s": -0.35}}, {"No. of cycles": "3"})
