import re
import subprocess
import sys

import numpy as np
import openpyxl
import pytest
import scipy.io
import xlwt
from nptdms import ChannelObject, TdmsWriter

from aecli import limits
from aecli.errors import AecliError
from aecli.settings.acquire import TableSettings
from aecli.sources.load_curves import read_load_curve
from tests.acquiring import acquired


@pytest.fixture
def curve(tmp_path):
    def read(text, **settings):
        (tmp_path / "load.csv").write_text(text, encoding="utf-8")
        return read_load_curve(tmp_path / "load.csv", TableSettings(**settings))

    return read


def test_all_pla_curves_read_as_they_are(data):
    paths = list((data / "pla-tension/Datos_MTS").glob("*.csv"))
    assert len(paths) == 17
    for path in paths:
        lines = path.read_text("utf-8-sig").replace('"', "").replace(",", ".").splitlines()
        mm, kn, s = np.loadtxt(lines[2:], delimiter=";").T
        curve = read_load_curve(path)
        found = [curve.displacement_m, curve.load_n, curve.time_s]
        np.testing.assert_allclose(found, [mm / 1e3, kn * 1e3, s], rtol=1e-12)


def test_the_concrete_cube_joins_its_blocks_and_ignores_the_set_point(data):
    curve = read_load_curve(data / "concrete/cube.dat")
    peak = curve.load_n.argmin()
    assert curve.load_n[peak] == pytest.approx(-932.01e3, abs=5)
    assert curve.time_s[peak] == pytest.approx(271.18, abs=0.005)
    assert np.diff(curve.time_s) == pytest.approx(0.2, abs=0.01)
    assert curve.displacement_m[0] == pytest.approx(-0.0020809472e-3)


@pytest.mark.parametrize("name, mpa", [("25_u1", 21.7), ("80_u1", 79.9), ("DG1_u1", 31.9)])
def test_uniaxial_peaks(data, name, mpa):
    curve = read_load_curve(data / f"uniaxial/{name}.csv")
    assert curve.stress_pa.max() == pytest.approx(mpa * 1e6, abs=0.05e6)
    assert curve.strain[curve.stress_pa.argmax()] > 0


def test_a_tdms_file_agrees_with_its_conversion(data):
    with pytest.raises(AecliError, match=r"--unit load=UNIT .* --unit displacement=UNIT"):
        read_load_curve(data / "uniaxial/DG1_u1.tdms")
    settings = TableSettings(unit={"load": "kN", "displacement": "mm"})
    curve = read_load_curve(data / "uniaxial/DG1_u1.tdms", settings)
    converted = read_load_curve(data / "uniaxial/DG1_u1.csv")
    np.testing.assert_allclose(curve.time_s, converted.time_s, atol=1e-3)
    np.testing.assert_allclose(curve.load_n + 440, converted.load_n, atol=0.01)  # it was tared


def test_tdms_channels_with_their_own_units_and_interval(tmp_path):
    properties = {"unit_string": "kN", "wf_increment": 0.5, "wf_start_offset": 1.0}
    with TdmsWriter(path := tmp_path / "load.TDMS") as writer:
        writer.write_segment([ChannelObject("Press", "Force", np.array([1.0, 2.0]), properties)])
    curve = read_load_curve(path)
    assert (curve.time_s.tolist(), curve.load_n.tolist()) == ([1, 1.5], [1e3, 2e3])
    path.write_bytes(b"no TDMS file, but long enough to look like one")
    with pytest.raises(AecliError, match="cannot be read as TDMS"):
        read_load_curve(path)


def test_a_tdms_curve_is_read_whole_or_refused(tmp_path):
    path, properties = tmp_path / "load.tdms", {"unit_string": "N", "wf_increment": 0.1}
    for segments, index_file in ((2, True), (4, False)):  # the first leaves a stale index
        with TdmsWriter(str(path), index_file=index_file) as writer:
            for load in np.arange(100.0 * segments).reshape(segments, -1):
                writer.write_segment([ChannelObject("Press", "Load", load, properties)])
    np.testing.assert_array_equal(read_load_curve(path).load_n, np.arange(400))
    path.write_bytes(path.read_bytes()[:-80])
    with pytest.raises(AecliError, match="cut short by 80 bytes"):
        read_load_curve(path)


@pytest.mark.parametrize(
    "header",
    [
        "时间/s,试验力/kN,位移/mm",
        "Prüfzeit,Standardkraft,Dehnung\ns,kN,mm",
        "Rate,1\n\nTime,Compressive load,Displacement (gauge)\n(s),(kN),(mm)",
        "Running Time,Universal Force,Universal Displacement\ns,kN,mm",
        '"1 _ 1"\n"時間","試験力","ストローク"\n"sec","kN","mm"',
        "Elapsed Time (sec),Axial Force [KN],Extension (mm)",
    ],
)
def test_headers_of_presses(curve, header):
    found = curve(f"{header}\n0,1,2\n1,-2,3\n")
    assert (found.load_n.tolist(), found.displacement_m.tolist()) == ([1e3, -2e3], [2e-3, 3e-3])
    assert found.strain is None and not found.simulated


@pytest.mark.parametrize(
    "first, second, seconds",
    [
        ("00:00:05", "00:01:05.5", [5, 65.5]),
        ("23:59:59", "00:00:01", [86399, 86401]),
        ("11:59:59 AM", "12:00:01.5 PM", [43199, 43201.5]),
        ("11:59:59 p.m.", "12:00:01 a.m.", [86399, 86401]),
        ("2026-03-09 12:59:59 PM", "2026-03-09 1:00:01 PM", [0, 2]),
        ("3/9/2026 12:59:59 PM", "3/9/2026 1:00:01 PM", [46799, 46801]),
        ("31.03.2026 23:59:59", "1.4.2026 0:00:01", [0, 2]),
        ("2026-03-09 23:59:59", "2026-03-10T00:00:01", [0, 2]),
    ],
)
def test_clock_times(curve, first, second, seconds):
    assert curve(f"Time,load_n\n{first},1\n{second},2\n").time_s.tolist() == seconds


def test_what_is_ambiguous_names_its_flag(curve):
    two = "time_s,Ch 1 Force (N),Ch 2 Force (N)\n0,1,3\n1,2,4\n"
    with pytest.raises(AecliError, match="--column load="):
        curve(two)
    assert curve(two, column={"load": "Ch 2 Force"}).load_n.tolist() == [3, 4]
    percent = "time_s,load_n,strain\n0,1,0.5\n1,2,1.5\n"
    with pytest.raises(AecliError, match="--unit strain=UNIT"):
        curve(percent)
    assert curve(percent, unit={"strain": "%"}).strain.tolist() == [0.005, 0.015]
    with pytest.raises(AecliError, match="no column for the time"):
        curve("strain,stress_MPa\n0,1\n0.1,2\n")


def test_a_gauge_that_comes_off_does_not_cost_the_peak(curve, caplog):
    found = curve("# simulated\ntime_s,load_n,strain\n0,1,0\n1,,0.1\n2,3,0.2\n3,9,\n4,2,\n")
    assert (found.load_n.tolist(), found.strain, found.simulated) == ([1, 3, 9, 2], None, True)
    assert "strain is not used" in caplog.text


def workbook(path, rows, formats):
    """A second sheet of `rows`, whose cells below the header have their column's format."""
    cells = [
        (row, column, value, formats[column] if row else "General")
        for row, values in enumerate(rows)
        for column, value in enumerate(values)
    ]
    if path.suffix == ".xls":
        book = xlwt.Workbook()
        book.add_sheet("Notes")
        sheet = book.add_sheet("Curve")
        for *cell, form in cells:
            sheet.write(*cell, xlwt.easyxf(num_format_str=form))
    else:
        book = openpyxl.Workbook()
        sheet = book.create_sheet("Curve")
        for row, column, value, form in cells:
            sheet.cell(row + 1, column + 1, value).number_format = form
    book.save(path)
    return path


@pytest.mark.parametrize("ending", ["xls", "xlsx"])
@pytest.mark.parametrize(
    "header, held, form, strain",
    [
        ("Strain (%)", 0.005, "0.0%", 0.005),
        ("Strain (%)", 0.08, "0.00%", 0.08),
        ("Strain (%)", 0.04, "General", 0.0004),
        ("Strain (%)", 2.5, '0.0"%"', 0.025),
        ("Strain (mm/mm)", 0.005, "0%", 0.005),
        ("strain", 0.005, "0%", 0.005),
    ],
)
def test_a_strain_is_what_its_cell_shows(tmp_path, ending, header, held, form, strain):
    rows = [["time_s", "Load (kN)", header, "channel"], [0, 0, 0, 1], [80, 80, held, 1]]
    path = workbook(tmp_path / f"load.{ending}", rows, ["0", "0", form, "0"])
    found = read_load_curve(path)
    assert (found.time_s[1], found.load_n[1]) == (80, 80e3)
    assert found.strain.tolist() == acquired(path, tmp_path).table["strain"].tolist() == [0, strain]


@pytest.mark.parametrize("ending", ["xls", "xlsx"])
def test_a_cell_of_hours_runs_on_past_a_day(tmp_path, ending):
    rows = [["Time", "load_n"], *([days, 1] for days in (0.5, 1, 1.25, 2.5))]
    path = workbook(tmp_path / f"load.{ending}", rows, ["hh:mm:ss", "0"])
    assert (read_load_curve(path).time_s / 3600).tolist() == [12, 24, 30, 60]


def test_too_many_rows_are_refused(curve, monkeypatch):
    monkeypatch.setattr(limits, "LOAD_ROWS", 2)
    with pytest.raises(AecliError, match="lower rate"):
        curve("time_s,load_n\n0,1\n1,2\n2,3\n")


def mts_block(headers, units, rows):
    title = "Datenerfassung\t\t\t\t\t\tZeit:\t42\ts\t02.01.2020 09:00:00"
    lines = ["\t".join(f"{cell:.2f}".replace(".", ",") for cell in row) for row in rows]
    return "\n".join(["", title, "\t".join(headers), "\t".join(units), *lines, ""])


@pytest.mark.parametrize("count", [3, 100])
@pytest.mark.parametrize(
    "gauges", [["LinksA"], ["7001", "7002"], list(map(str, range(7001, 7010)))]
)
@pytest.mark.parametrize("force", ["Ch 1 Kraft", "Ch 1 Prüfkraft"])
def test_an_mts_export_with_blocks_of_peaks(curve, force, gauges, count):
    units = ["mm"] * len(gauges)
    rows = [[row, -row, -row / 4, *[0.1] * len(gauges)] for row in range(2 * count)]
    first, second = (
        mts_block(["Laufzeit", force, "Ch 1 Weg", *gauges], ["s", "kN", "mm", *units], part)
        for part in (rows[:count], rows[count:])
    )
    peaks = mts_block([force, "Ch 1 Mittel", *gauges], ["kN", "mm", *units], [rows[1][1:]] * count)
    last = mts_block([*gauges, "Ch 1 Mittel", force], [*units, "mm", "kN"], [rows[1][:0:-1]] * 2)
    found = curve("MTS793|MPT|DEU|1|2|,|.|:|49|1|1|A\n" + first + peaks + second + last)
    assert found.time_s.tolist() == list(range(2 * count))
    assert found.load_n.tolist() == [-1e3 * row for row in range(2 * count)]


def test_an_unknown_header_is_suggested_by_its_unit(curve):
    text = "Time (s),Ax3 (psi)\n0,0\n1,1000\n"
    with pytest.raises(AecliError, match="--column stress=2"):
        curve(text)
    assert curve(text, column={"stress": "2"}).stress_pa[1] == pytest.approx(6.894757e6)


@pytest.mark.parametrize(
    "headers",
    [
        "Confining pressure (MPa),Pore pressure (MPa),Radial strain (%)",
        "Cell Pressure [MPa],Back Pressure [MPa],Lateral Strain [%]",
        "Pc (MPa),Pp (MPa),Circumferential strain (%)",
        "sigma3_MPa,u_MPa,eps_r (%)",
        "σ₃ (MPa),PWP (MPa),ε3 (%)",
        "Stress (confining) (MPa),Pressure (pore) (MPa),Strain (radial) (%)",
        "围压/MPa,孔隙水压力/MPa,环向应变/%",
        "Manteldruck (MPa),Porendruck (MPa),Querdehnung (%)",
    ],
)
def test_a_triaxial_rigs_columns_are_not_the_axial_ones(curve, headers):
    found = curve(f"time_s,load_n,{headers}\n0,1,30,5,0\n1,2,30,6,-0.5\n")
    assert (found.confining_pa.tolist(), found.pore_pressure_pa[1]) == ([30e6, 30e6], 6e6)
    assert found.radial_strain.tolist() == [0, -0.005]
    assert found.stress_pa is None and found.strain is None and not found.unitless


def test_a_gds_export(curve):
    headers = (
        "Stage Number,Time since start of test (s),Time since start of stage (s),"
        "Radial Pressure (kPa),Back Pressure (kPa),Load Cell (kN),Pore Pressure (kPa),"
        "Axial Displacement (mm),Axial Force (kN),Axial Strain (%),Radial Strain (%),"
        "Axial Stress (kPa),Eff. Axial Stress (kPa),Eff. Radial Stress (kPa),Deviator Stress (kPa)"
    )
    row = ",".join(map(str, range(1, 16)))
    found = curve(f"{headers}\n{row}\n{row}\n")
    assert (found.time_s[0], found.confining_pa[0], found.pore_pressure_pa[0]) == (2, 4e3, 7e3)
    assert (found.load_n[0], found.radial_strain[0], found.stress_pa[0]) == (9e3, 0.11, 12e3)
    assert not found.differential


@pytest.mark.parametrize(
    "header, differential",
    [
        ("Axial stress (MPa)", set()),
        ("σ1 (MPa)", set()),
        ("Differential stress (MPa)", {"stress_pa"}),
        ("Stress (deviatoric) (MPa)", {"stress_pa"}),
        ("σ1-σ3 (MPa)", {"stress_pa"}),
        ("q_kPa", {"stress_pa"}),
        ("Deviator load (kN)", {"load_n"}),
        ("Load (deviatoric) (kN)", {"load_n"}),
    ],
)
def test_a_header_tells_a_differential_stress(curve, header, differential):
    assert curve(f"time_s,{header}\n0,1\n1,2\n").differential == differential


def test_strains_that_state_no_unit_are_named(curve):
    text = "time_s,load_n,Strain 1,Radial strain\n{}0,1,0,0\n1,2,0.4,-0.1\n"
    assert curve(text.format("")).unitless == {"strain", "radial_strain"}
    assert curve(text.format(""), unit={"strain": "%"}).unitless == {"radial_strain"}
    assert curve(text.format("s,N,-,mm/mm\n")).unitless == {"strain"}


def test_a_chinese_bluehill_export(curve):
    found = curve(
        "时间,位移,载荷,压缩应变 (位移),压缩应力\n(s),(mm),(N),(%),(MPa)\n0,0,0,0,0\n1,2,3,4,5\n"
    )
    assert (found.load_n[1], found.strain[1], found.stress_pa[1]) == (3, 0.04, 5e6)


@pytest.mark.parametrize("count", [2, 200])
@pytest.mark.parametrize("units", ["(s);(mm);(N)", '"sec";"mm";"N"', "s;mm;N"])
def test_following_the_message_gives_the_unit_of_the_row_below_unknown_names(curve, units, count):
    rows = "".join(f'"{row},0";"0,5";"{400 * row},0"\n' for row in range(1, count + 1))
    text = f'Próbka;"R1"\n\nCzas;Droga;Siła\n{units}\n{rows}'
    with pytest.raises(AecliError) as refusal:
        curve(text)
    column = dict(re.findall(r"--column (\w+)=(\d)", refusal.value.remedy))
    assert curve(text, column=column).load_n.max() == 400 * count


def test_a_later_block_with_times_is_left_out_unless_the_test_goes_on_in_it(curve):
    names, units = ["Laufzeit", "Ch 1 Kraft"], ["s", "kN"]
    first = mts_block(names, units, [[row, -row] for row in range(200)])
    peaks = mts_block(["Datum", *names], ["d", *units], [[45000, 199.1, -15], [45000, 80, -80]])
    assert curve(first + peaks).load_n.tolist() == [-1e3 * row for row in range(200)]
    rest = mts_block(names, units, [[row, -row] for row in range(200, 300)])
    assert len(curve(first + peaks + rest).time_s) == 300
    with pytest.raises(AecliError, match="goes on in a table with other columns"):
        curve(first + peaks.replace("199,10", "260,00"))


def test_vectors_in_a_matlab_file(tmp_path):
    time_s, path = np.arange(50.0), tmp_path / "press.mat"
    others = {"rate": 2.0, "waveform": np.ones(900)}
    scipy.io.savemat(path, {"test": {"Time": time_s, "force": time_s[:, None] * 2}} | others)
    with pytest.raises(AecliError, match=r"--unit time=UNIT .* --unit load=UNIT"):
        read_load_curve(path)
    unit = {"time": "s", "load": "kN"}
    assert read_load_curve(path, TableSettings(unit=unit)).load_n[40] == 80e3
    scipy.io.savemat(path, {"data": np.column_stack([time_s, 2 * time_s])})
    with pytest.raises(AecliError, match="it has data_1, data_2"):
        read_load_curve(path)
    settings = TableSettings(unit=unit, column={"time": "1", "load": "data_2"})
    assert read_load_curve(path, settings).load_n[40] == 80e3
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(AecliError, match="cannot be read as MATLAB"):
        read_load_curve(path, settings)


def test_a_presss_csv_is_read_without_pandas(tmp_path):
    rows = "".join(f'"{row},5";"{row},25"\n' for row in range(5000))
    (path := tmp_path / "load.csv").write_text(f"Time;Load\nsec;kN\n{rows}", "utf-8-sig")
    program = (
        "import sys; from aecli.sources.load_curves import read_load_curve as read;"
        "assert read(sys.argv[1]).load_n[-1] == 4999250; assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, path], check=True)


@pytest.mark.parametrize("count", [1, 100])
def test_dates_whose_order_would_matter_are_refused(curve, count):
    rows = "3/9/2026 11:59:59 PM,1\n" * count + "3/10/2026 12:00:01 AM,2\n" * count
    with pytest.raises(AecliError, match="may have the day or the month first"):
        curve(f"Time,load_n\n{rows}")


@pytest.mark.parametrize("form", ['"{} ({})"', '"{}"\ns,kN,{}'])
@pytest.mark.parametrize(
    "name, unit, read_as",
    [
        ("Strain (vol)", "%", None),
        ("Strain gauge 2", "%", None),
        ("Strain (lat.)", "%", None),
        ("Strain (gauge 2, radial)", "%", None),
        ("Displacement (radial)", "mm", None),
        ("Stress (mean)", "MPa", None),
        ("Strain (radial)", "%", "radial_strain"),
        ("Compressive strain (Displacement)", "%", "strain"),
        ("Axial strain (Strain 1)", "%", "strain"),
        ("Displacement (LVDT)", "mm", "displacement_m"),
    ],
)
def test_a_remark_is_part_of_a_gauges_name(curve, form, name, unit, read_as):
    found = curve(f"Time (s),Load (kN),{form.format(name, unit)}\n0,0,0\n1,80,0.5\n")
    gauges = ("stress_pa", "displacement_m", "strain", "radial_strain")
    held = [each for each in gauges if getattr(found, each) is not None]
    assert held == ([read_as] if read_as else [])


def test_an_unknown_unit_is_no_remark(curve):
    with pytest.raises(AecliError, match="not a known unit of strain"):
        curve("time_s,load_n,Strain (°)\n0,0,0\n1,1,0.5\n")
    assert curve("time_s,load_n,Strain (radial)\n0,0,0\n1,1,-0.01\n").radial_strain[1] == -0.01


def test_the_specimens_own_readings_go_before_the_actuators(curve):
    headers = "Actuator force (N),Axial force (N),Actuator displacement (m),Stroke (m)"
    found = curve(f"time_s,{headers}\n0,0,0,0,0\n1,1,2,3,4\n")
    assert (found.load_n[1], found.displacement_m[1]) == (2, 4)


@pytest.mark.parametrize(
    "headers, flags, name",
    [
        ("ε3 (%),eps_r (%)", {"column": {"radial_strain": "3"}}, "radial_strain"),
        ("Pore pressure,x", {"unit": {"pore_pressure": "MPa"}}, "pore_pressure_pa"),
    ],
)
def test_an_unclear_gauge_that_little_depends_on_is_left_out(curve, caplog, headers, flags, name):
    text = f"time_s,load_n,{headers}\n0,0,0,0\n1,1,0.5,0.4\n"
    assert getattr(curve(text), name) is None
    assert f"--{next(iter(flags))} {name.removesuffix('_pa')}=" in caplog.text
    assert getattr(curve(text, **flags), name)[1] in (0.005, 0.5e6)


@pytest.mark.parametrize(
    "headers, name", [("Confining pressure (V),x", "confining"), ("Strain 1,Strain 2", "strain")]
)
def test_another_unclear_gauge_names_the_flag_to_do_without(curve, headers, name):
    text = f"time_s,load_n,{headers}\n0,0,0,0\n1,7,0.5,0.4\n"
    with pytest.raises(AecliError, match=f"--column {name}= with no value"):
        curve(text)
    assert curve(text, column={name: ""}).load_n[1] == 7
