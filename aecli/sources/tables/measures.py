"""Units as tables spell them, and their conversion to the units in our column names."""

import re
import unicodedata
from decimal import Decimal
from functools import cache, lru_cache
from itertools import product

import numpy as np

from aecli.records.tables import Array
from aecli.sources.tables.lines import WINDOWS_ENCODINGS
from aecli.units import AJ_PER_V2S, db_to_volts, volts_to_db

_POUND_FORCE = 4.4482216152605

# For each of aecli's units: the spellings of other units, and the factor that converts them.
_SIZES: dict[str, dict[str, float]] = {
    "s": {
        "s sec secs second seconds sek sekunde sekunden 秒": 1,
        "ms msec millisecond milliseconds msus 毫秒": 1e-3,
        "us usec microsecond microseconds 微秒": 1e-6,
        "ns nsec 纳秒": 1e-9,
        "min mins minute minutes 分 分钟": 60,
        "h hr hrs hour hours 小时": 3600,
        "d day days 天": 86400,
    },
    "Hz": {"Hz 1/s 赫兹": 1, "kHz 千赫 千赫兹": 1e3, "MHz 兆赫": 1e6},
    "Hz²": {"Hz2": 1, "kHz2": 1e6},
    "dB": {"dB dbae dbuv 分贝": 1},
    "V": {"V volt volts 伏": 1, "mV millivolt millivolts 毫伏": 1e-3, "uV 微伏": 1e-6},
    "V·s": {"Vs": 1, "mVs vms": 1e-3, "uVs vus mvms": 1e-6, "nVs mvus": 1e-9, "pVs uvus": 1e-12},
    "V²·s": {"V2s": 1, "V2ms": 1e-3, "V2us": 1e-6, "eu": 1e-14},
    "aJ": {"aJ attoj eu": 1, "fJ": 1e3, "pJ": 1e6, "nJ": 1e9, "J": 1e18, "V2s": AJ_PER_V2S},
    "s/V": {"s/V ms/mv": 1, "ms/V us/mv": 1e-3, "us/V": 1e-6},
    "N": {
        "N newton newtons 牛": 1,
        "daN": 10,
        "kN 千牛": 1e3,
        "MN": 1e6,
        "mN": 1e-3,
        "kgf": 9.80665,
        "tf": 9806.65,
        "lbf lb lbs": _POUND_FORCE,
        "kip kips": 1e3 * _POUND_FORCE,
    },
    "Pa": {
        "Pa n/m2": 1,
        "kPa kn/m2": 1e3,
        "bar": 1e5,
        "MPa n/mm2 mn/m2 兆帕": 1e6,
        "GPa kn/mm2": 1e9,
        "psi": _POUND_FORCE / 0.0254**2,
        "ksi": 1e3 * _POUND_FORCE / 0.0254**2,
    },
    "m": {"m": 1, "cm": 1e-2, "mm 毫米": 1e-3, "um micron microns 微米": 1e-6, "in inch": 0.0254},
    "m²": {"m2": 1, "cm2": 1e-4, "mm2": 1e-6, "in2": 0.0254**2},
    "m/s": {"m/s": 1, "km/s mm/us": 1e3},
    "strain": {
        "1 strain ε m/m mm/mm in/in": 1,
        "% percent pct": 1e-2,
        "‰ mm/m mε millistrain": 1e-3,
        "um/m uε ue ustrain microstrain 10-6 微应变": 1e-6,
    },
    "": {"1 # n count counts cnts 个 次": 1},
}
_LEVELS = {"dB": "V", "V": "dB"}  # an amplitude or a threshold may be given as either


@cache
def _garbled(signs: str) -> str:
    """A pattern for what one of `signs` becomes where its file's encoding is misjudged."""
    forms = {
        unicodedata.normalize("NFKC", sign.encode(true, "ignore").decode(taken, "ignore"))
        for sign, true, taken in product(signs, ("utf-8", *WINDOWS_ENCODINGS), WINDOWS_ENCODINGS)
    }
    return "|".join(re.escape(form) for form in sorted(forms, reverse=True) if not form.isascii())


@lru_cache(4096)
def spelling(unit: str) -> str:
    """One spelling of a unit: µV·s, [uVs] and UV*S all give "uvs". No unit gives ""."""
    unit = unicodedata.normalize("NFKC", unit)
    if not unit.isascii():
        unit = re.sub(rf"(?<!\w)(?:{_garbled('µμ')}|\ufffd)(?=[sSvVm])", "u", unit)
        unit = re.sub(rf"(?<=[mVz])(?:{_garbled('²')})", "2", unit)
    unit = re.sub(r"[_ ]per[_ ]|(?<=m)[_ ](?=s$)", "/", unit, flags=re.I)  # as in km_s
    unit = re.sub(r"[\s()\[\]{}<>【】·⋅•×*^._]|^-+$|-(?!\d)", "", unit)
    return unit if unit in ("MN", "mN") else unit.casefold().replace("μ", "u")


SIZES = {
    ours: {spelling(word): size for words, size in sizes.items() for word in words.split()}
    for ours, sizes in _SIZES.items()
}


def is_unit(unit: str) -> bool:
    return any(spelling(unit) in sizes for sizes in SIZES.values())


def size(unit: str, ours: str) -> float | None:
    """The factor from `unit` to `ours`, or None if `unit` measures something else."""
    return SIZES[ours].get(spelling(unit))


def fits(unit: str, ours: str, level: bool = False) -> bool:
    """Whether values in `unit` convert to `ours`. Only a `level` converts between V and dB."""
    return size(unit, ours) is not None or (level and size(unit, _LEVELS[ours]) is not None)


def choices(ours: str, level: bool = False) -> str:
    """A spelling of each unit that converts to `ours`."""
    names = [words.split()[0] for words in _SIZES[ours]]
    return ", ".join([*names, choices(_LEVELS[ours])] if level else names)


def convert(values: Array, unit: str, ours: str) -> Array:
    """`values` in `ours`, from a `unit` that fits it."""
    if (factor := size(unit, ours)) is None:
        other = convert(values, unit, _LEVELS[ours])
        return np.asarray(volts_to_db(np.abs(other)) if ours == "dB" else db_to_volts(other))
    above, below = Decimal(str(factor)).as_integer_ratio()  # 24 × 1e-6 would not be exactly 24e-6
    return values * float(above) / float(below)
