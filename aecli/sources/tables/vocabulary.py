"""The quantities that each kind of table can hold, and the headers by which they are known.

A pattern is matched against a whole header in lower case, without its unit and without anything
but letters and digits: "Abs. Energy (aJ)" is "absenergy".
"""

from dataclasses import dataclass

from aecli.columns import CLASSIC_FEATURES, OPENAE_FEATURES
from aecli.units import split_unit


@dataclass(frozen=True)
class Quantity:
    column: str  # our name, which ends in our unit
    names: str = ""
    lesser: str = ""  # names that count only if no column has one of `names`
    by_unit: str = ""  # names that count only with a unit that fits
    text: bool = False
    many: bool = False  # whether several columns may hold it

    @property
    def name(self) -> str:
        """What --column and --unit call it."""
        return split_unit(self.column)[0]

    @property
    def unit(self) -> str:
        return "strain" if self.column == "strain" else split_unit(self.column)[1]

    @property
    def level(self) -> bool:
        return self.column in ("amplitude_db", "threshold_v")


Vocabulary = tuple[Quantity, ...]

SPECIMEN = Quantity(
    "specimen",
    "(specimen|试样|试件|岩样|样品)(id|name|no|number|编号|名称|号)?|prüfkörper|probekörper",
    lesser="sample(id|name)|probe(nbezeichnung|nname)",
    text=True,
)

_VENDOR_FEATURES = (
    Quantity(
        "amplitude_db",
        "amplitude|ampl?|max(imum)?amplitude|幅度|幅值|振幅|峰值幅度",
        by_unit="a|peak|peakamp(litude)?",
    ),
    Quantity("rise_time_s", "rise(time)?|anstiegszeit|上升时间", by_unit="rt?"),
    Quantity("duration_s", "dur(a|ation)?(time)?|dauer|持续时间", by_unit="d"),
    Quantity("counts", "(ring(down|ing)?|ae)?counts?|coun|cnts|振铃计数|振铃数|振铃次数|计数"),
    Quantity("counts_to_peak", "counts?topeak|pcnts|ctp|(上升|峰前|峰值)计数"),
    Quantity(
        "absolute_energy_aj",
        "abs(olute)?(energy|ener)|绝对能量",
        by_unit="e|(true)?energy|energie|能量",
    ),
    Quantity("marse_vs", "marse", by_unit="energy|energie|能量"),
    Quantity("signal_strength_vs", "sig(nal)?stre?ngth|sigs|信号强度", by_unit="ss"),
    Quantity("ra_s_per_v", by_unit="ra(value|值)?"),
    Quantity("average_frequency_hz", "(average|avg|a)fre?q(uency)?|平均频率", by_unit="af"),
    Quantity("initiation_frequency_hz", "(initiation|i)fre?q(uency)?|初始频率"),
    Quantity("reverberation_frequency_hz", "(reverberation|r)fre?q(uency)?|(反算|回荡|混响)频率"),
    Quantity("peak_frequency_hz", "(peak|dominant|p)fre?q(uency)?|峰值频率|峰频|主频"),
    Quantity(
        "spectral_centroid_hz",
        "(spectral|freq(uency)?)centroid|centroid(freq(uency)?)?|frqc|cfrq|(中心|质心)频率",
    ),
    Quantity("rms_v"),  # an instrument's RMS is the noise before a hit, or a running mean
)


def _own_feature(column: str) -> Quantity:
    name, unit = split_unit(column)
    words = name.replace("_", "")
    return Quantity(column, by_unit=words) if unit else Quantity(column, words)


_NAMED = {quantity.column for quantity in _VENDOR_FEATURES}
FEATURES = _VENDOR_FEATURES + tuple(
    _own_feature(column) for column in CLASSIC_FEATURES + OPENAE_FEATURES if column not in _NAMED
)

_AXIAL = (
    r"(ch\d+)?(axial|compressive|compression|tensile|standard|engineering"
    "|prüf|pruef|druck|zug|轴向|轴)?"
)
_LOAD = _AXIAL + "(load|force|kraft|last|carga|fuerza|载荷|荷载|负荷|试验力|力值?)"
_STRESS = _AXIAL + "(stress|spannung|应力)"
_DISPLACEMENT = _AXIAL + "(displacement|disp|displ|weg|desplazamiento|位移)"
_STRAIN = _AXIAL + "(strain|dehnung|stauchung|应变)"

# The press's readings beside each hit. Without a unit, a column such as "Load" may be a label.
PRESS_READINGS = (
    Quantity("load_n", by_unit=_LOAD),
    Quantity("stress_pa", by_unit=_STRESS),
    Quantity("displacement_m", by_unit=_DISPLACEMENT),
    Quantity("strain", by_unit=_STRAIN),
)

_CHANNEL = Quantity("channel", "ch(an|annel)?(no|number|id)?|kanal|通道(号|编号)?")

HITS = (
    SPECIMEN,
    Quantity(
        "time_s",
        "(hit|test|elapsed|relative)?time|timeoftest|(s{4,}|(d+)?hhmmss)m+u+n|hhmmss|zeit|时间",
        lesser="arrivaltime|timeofarrival|timestamp|到达时间|撞击时间",
        by_unit="t",
    ),
    _CHANNEL,
    Quantity("event", "event"),
    Quantity("first_motion_v", by_unit="firstmotion"),
    Quantity("threshold_v", "thr(eshold)?|门槛值?|阈值|门限"),
    Quantity("parametric_v", by_unit=r"(pa|para|parametric|外参)\d{1,2}", many=True),
    Quantity("clipped", "clipped", text=True),
    Quantity("simulated", "simulated", text=True),
    Quantity("hit_id", text=True),
    *PRESS_READINGS,
    *FEATURES,
)

# The parts of the vendors' clocks beside hh:mm:ss.
CLOCK_PARTS = (Quantity("day", "d{2,4}|day"), Quantity("millisecond_s", "msec"))

WAVEFORMS = (
    # Some versions of PicoScope head their times "Frequency".
    Quantity("time_s", "time|x|xvalue|t|seconds?|zeit|时间", by_unit="frequency"),
    Quantity(
        "signal_v",
        r"(ch(an|annel)?|c|ai|kanal|通道)(\d{1,3}|[a-h])v?"
        r"|(volt(age|s)?|signal|waveform|ampl(itude)?|value|电压|幅值|幅度)\d{0,3}",
        by_unit=".*",
        many=True,
    ),
)

LOAD_CURVE = (
    Quantity(
        "time_s",
        "(elapsed|test|run|running|total|relative)time|(lauf|prüf|test|versuchs)zeit|试验时间",
        lesser="time|timestamp|datetime|xvalue|zeit|tiempo|temps|时间",
        by_unit="t",
    ),
    Quantity("load_n", _LOAD, by_unit=r"f|p|loadcell|(load|force)\d"),
    Quantity(
        "stress_pa",
        _STRESS,
        by_unit=_AXIAL + "(σ1?|sigma1?|force|kraft|deviator(ic)?stress|differentialstress|偏应力)",
    ),
    Quantity(
        "displacement_m",
        _DISPLACEMENT,
        lesser=_AXIAL
        + "(crosshead(displacement|position)?|extension|stroke|(traversen|kolben)weg)",
        by_unit=_AXIAL + r"(position|deformation|elongation|travel|lvdt\d?|strain|dehnung|变形)",
    ),
    Quantity(
        "strain",
        _STRAIN,
        by_unit=_AXIAL + r"(ε[1a]?|deformation|elongation|extension|strain\d)",
    ),
)

MANIFEST = (
    Quantity("specimen", SPECIMEN.names, lesser=SPECIMEN.lesser + "|sample|probe", text=True),
    Quantity("file", "(ae|data)?file(name|path)?|path|datei(name)?|文件(名|路径)?", text=True),
    Quantity("load_file", "load(curve)?(file|path)?|(载荷|荷载)(曲线|文件)", text=True),
    Quantity("sensors", "sensors?(file|table|path)|传感器文件", text=True),
)

# A specimen's size, in a manifest.
DIMENSIONS = (
    Quantity("diameter_m", by_unit="(specimen)?diam(eter)?|durchmesser|直径"),
    Quantity("area_m2", by_unit="(crosssection(al)?)?area|querschnitt(sfläche)?|截?面积"),
    Quantity("length_m", by_unit="(specimen|gauge)?(length|height)|länge|höhe|长度|高度"),
)

STAGES = (
    MANIFEST[0],
    Quantity("stage", "(stage|phase)(name)?|阶段", text=True),
    Quantity("start_s", "(start|begin)(time)?|from|beginn|(开始|起始)(时间)?"),
    Quantity("end_s", "(end|stop)(time)?|to|ende|(结束|终止)(时间)?"),
)

_PLACE = tuple(Quantity(f"{axis}_m", f"{axis}(coord(inate)?|pos(ition)?)?") for axis in "xyz")
SENSORS = (Quantity("channel", _CHANNEL.names, lesser="sensor(no|number|id)?"), *_PLACE)
KNOWN_SOURCES = (Quantity("event", "event(no|number|id)?"), *_PLACE)
VELOCITIES = (
    Quantity("time_s", "time|t"),
    Quantity("axial_m_s", "(vp?)?axial(velocity)?"),
    Quantity("radial_m_s", "(vp?)?radial(velocity)?"),
)

# What --column and --unit may name.
QUANTITY_NAMES = {
    word: quantity.name
    for quantity in HITS + WAVEFORMS + LOAD_CURVE + MANIFEST + DIMENSIONS + STAGES
    for word in (quantity.name, quantity.column)
}
