"""The quantities that each kind of table can hold, and the headers by which they are known.

A pattern is matched against a whole header in lower case, without its unit and without anything
but letters and digits: "Abs. Energy (aJ)" is "absenergy".
"""

from dataclasses import dataclass
from functools import cached_property

from aecli.columns import CLASSIC_FEATURES, OPENAE_FEATURES
from aecli.units import split_unit


@dataclass(frozen=True)
class Quantity:
    column: str  # our name, which ends in our unit
    names: str = ""
    fallback: str = ""  # names that count only if no column has one of `names`
    by_unit: str = ""  # names that count only with a unit that fits
    text: bool = False
    many: bool = False  # whether several columns may hold it
    optional: bool = False  # whether it is left out with a warning where it is unclear

    @cached_property
    def name(self) -> str:
        """What --column and --unit call it."""
        return split_unit(self.column)[0]

    @cached_property
    def unit(self) -> str:
        return "strain" if self.column.endswith("strain") else split_unit(self.column)[1]

    @property
    def level(self) -> bool:
        return self.column in ("amplitude_db", "threshold_v")


Vocabulary = tuple[Quantity, ...]

SPECIMEN = Quantity(
    "specimen",
    "(specimen|试样|试件|岩样|样品)(id|name|no|number|编号|名称|号)?|prüfkörper|probekörper",
    fallback="sample(id|name)|probe(nbezeichnung|nname)",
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
    "|prüf|pruef|druck|zug|轴向|轴|压缩|拉伸)?"
)
_LOAD = _AXIAL + "(load|force|kraft|last|carga|fuerza|载荷|荷载|负荷|试验力|力值?|試験力|荷重)"
_STRESS = _AXIAL + "(stress|spannung|应力|応力)"
_DISPLACEMENT = _AXIAL + "(displacement|disp|displ|weg|desplazamiento|位移|変位)"
_STRAIN = _AXIAL + "(strain|dehnung|stauchung|应变|ひずみ)"
_RAM = r"(ch\d+)?(universal|actuator)"
_SIGMA = "(σ|sig(ma)?|s)"
_EPSILON = "(ε|eps(ilon)?|e)"
_DEVIATORIC = "(axial)?(deviator(ic)?|dev|differential|diff)(axial)?"
_DIFFERENTIAL_LOAD = f"{_DEVIATORIC}(load|force)|(load|force){_DEVIATORIC}"
_DIFFERENTIAL_STRESS = (
    f"{_DEVIATORIC}(stress)?|stress(difference|{_DEVIATORIC})|q|δσ|{_SIGMA}(d|diff|1{_SIGMA}3)"
    "|(deviator|differenz|differential)spannung|(轴向)?偏差?应力|差应力|主?应力差"
)
# The headers which say that a load or a stress does not include the confining pressure.
DIFFERENTIAL = f"{_DIFFERENTIAL_LOAD}|{_DIFFERENTIAL_STRESS}"
_CONFINING = "(conf(ining|inement)?|cell|chamber|radial|lateral)"
_RADIAL = "(radial|lateral|transverse|diametr(al|ic)|circ(umferential)?|hoop)"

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
        fallback="arrivaltime|timeofarrival|timestamp|到达时间|撞击时间",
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

# What tells a table of hits from one of samples.
HITS_ONLY = tuple(
    each
    for each in HITS
    if each.name not in ("time", "amplitude", "parametric") and each not in PRESS_READINGS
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
        "(elapsed|test|run|running|total|relative)time|timesincestartoftest"
        "|(lauf|prüf|test|versuchs)zeit|试验时间",
        fallback="time|timestamp|datetime|xvalue|zeit|tiempo|temps|时间|時間",
        by_unit="t",
    ),
    Quantity(
        "load_n",
        _LOAD,
        fallback=_RAM + "(load|force)",
        by_unit=rf"f|p|loadcell|(load|force)\d|{_DIFFERENTIAL_LOAD}",
    ),
    Quantity(
        "stress_pa",
        _STRESS,
        by_unit=f"{_AXIAL}(σ|sigma|{_SIGMA}(1|a|ax)|force|kraft|轴压|{_DIFFERENTIAL_STRESS})",
    ),
    Quantity(
        "displacement_m",
        _DISPLACEMENT,
        fallback=_AXIAL
        + "(crosshead(displacement|position)?|extension|stroke|(traversen|kolben)weg|ストローク)",
        by_unit=_AXIAL
        + r"(position|deformation|elongation|travel|lvdt\d?|strain|dehnung|变形)"
        + f"|{_RAM}(displacement|position|stroke)",
    ),
    Quantity(
        "strain",
        _STRAIN,
        fallback=_AXIAL + r"strain\d",
        by_unit=f"{_AXIAL}(ε|{_EPSILON}(1|a|ax)|deformation|elongation|extension)",
    ),
    Quantity(
        "confining_pa",
        rf"(ch\d+)?({_CONFINING}(press(ure)?|stress)|confining|confinement)"
        f"|(press(ure)?|stress){_CONFINING}|(mantel|zell|seiten|umschließungs)druck|围压|侧压",
        by_unit=f"pc(onf?|ell)?|cp|{_SIGMA}(3|r|conf)",
    ),
    Quantity(
        "pore_pressure_pa",
        r"(ch\d+)?pore(water|fluid)?press(ure)?|pressurepore|poren(wasser)?druck|孔隙水?压力?|孔压",
        fallback="backpress(ure)?|gegendruck|反压",
        by_unit="pp(ore)?|pf|pwp|u|pore",
        optional=True,
    ),
    Quantity(
        "radial_strain",
        rf"(ch\d+)?({_RADIAL}strain|strain{_RADIAL})|(quer|radial|umfangs)dehnung|[径环横侧]向应变",
        fallback=rf"{_RADIAL}strain\d|(ε|eps(ilon)?)(3|r|rad|lat)",
        by_unit="e[3r]|" + _RADIAL,
        optional=True,
    ),
)

# The readings of a press that it may take in several directions or places.
GAUGES = ("stress", "displacement", "strain", "confining")
# What a header may add in brackets to say where an axial reading comes from.
AXIAL_SOURCES = (
    "(axial|engineering|ch|gauge|gage|lvdt|extensometer|crosshead|extension|displacement|strain"
    "|average|avg|位移|引伸计|应变)1?"
)

MANIFEST = (
    Quantity("specimen", SPECIMEN.names, fallback=SPECIMEN.fallback + "|sample|probe", text=True),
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

PLACE = tuple(Quantity(f"{axis}_m", f"{axis}(coord(inate)?|pos(ition)?)?") for axis in "xyz")
_NORMAL = tuple(Quantity(f"n{axis}", f"n(ormal)?{axis}") for axis in "xyz")
SENSORS = (Quantity("channel", _CHANNEL.names, fallback="sensor(no|number|id)?"), *PLACE, *_NORMAL)
KNOWN_SOURCES = (Quantity("event", "event(no|number|id)?"), *PLACE)
VELOCITIES = (
    Quantity("time_s", "time|t"),
    Quantity("axial_m_s", "(vp?)?axial(velocity)?"),
    Quantity("radial_m_s", "(vp?)?radial(velocity)?"),
)

# What --column and --unit may name.
QUANTITY_NAMES = {
    word: quantity.name
    for quantity in HITS + WAVEFORMS + LOAD_CURVE + MANIFEST + DIMENSIONS + STAGES + SENSORS
    for word in (quantity.name, quantity.column)
}
