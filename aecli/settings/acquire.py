"""The settings of `acquire`, for text tables, serial devices and every other source."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

from aecli import limits
from aecli.columns import HIT_COLUMNS, is_feature
from aecli.errors import UsageError
from aecli.settings.base import Settings, setting
from aecli.settings.needs import (
    AMPLIFIED,
    AXES,
    BARE_SAMPLES,
    COLUMNS,
    COUNTS,
    DATASETS,
    FILES,
    GROWING,
    HEADER,
    JOINABLE,
    OF_SOURCES,
    PORT,
    PRETRIGGER,
    RAW_FILE,
    RUNS,
    SPOTWAVE,
    STREAM,
    TIMES,
    UNDATED,
    UNREAD,
    UNSTATED_ZERO,
    WAVEFORMS,
    WORKBOOK,
    Need,
)


@dataclass(frozen=True, kw_only=True)
class TableSettings(Settings):
    headings: ClassVar = {
        "Text tables and spreadsheets": "column unit encoding decimal sheet header_line skip_lines"
    }

    encoding: str | None = setting(
        None,
        "The encoding of text files, such as gbk or cp1252. By default, it is detected.",
        needs=FILES,
    )
    decimal: Literal["point", "comma"] | None = setting(
        None, "The decimal mark, for a table with ambiguous numbers such as 1,234.", needs=FILES
    )
    sheet: str | None = setting(
        None, "The sheet to read, where several hold a table.", needs=WORKBOOK
    )
    header_line: int | None = setting(
        None,
        "The line or row with a table's headers, or 0 if it has none. By default, it is found.",
        at_least=0,
        needs=HEADER,
    )
    skip_lines: int = setting(
        0,
        "How many lines or rows to skip at the top of a table, empty ones included.",
        at_least=0,
        needs=HEADER,
    )
    column: dict[str, str] = setting(
        {},
        "Which header holds a quantity, such as rise_time=Tr or load='Ch 2 Force'.",
        needs=COLUMNS,
    )
    unit: dict[str, str] = setting(
        {},
        "The unit of a quantity whose column states none, such as rise_time=us or load=kN.",
        needs=COLUMNS,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.header_line and self.header_line <= self.skip_lines:
            finding = f"--skip-lines {self.skip_lines} skips the header on line {self.header_line}"
            raise UsageError(finding, "Give --header-line alone")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError as error:
            remedy = "Give a name such as utf-8, utf-16, gbk or cp1252"
            raise UsageError(f"--encoding cannot be '{self.encoding}'", remedy) from error


Protocol = Literal["raw", "lines", "spotwave"]
SampleType = Literal["int16", "uint16", "int8", "uint8", "int32", "uint32", "float32", "float64"]

# The window size of the simulated device's pseudo-terminal. Raw samples have no room for a mark.
SIMULATED_WINDOW = (0xAEC1, 0x5131)

PORT_SILENCE_S = 10

_TRIGGERED = Need("with --continuous", lambda given: not given.continuous)


@dataclass(frozen=True, kw_only=True)
class DeviceSettings(Settings):
    headings: ClassVar = {
        "Serial ports and growing files": "protocol duration_s baud_rate silence_s",
        "Arrays and raw samples": "sample_type channels zero_count adc_bits pretrigger_us",
        "A spotWave": "continuous threshold_db hdt_us post_duration_us highpass_hz lowpass_hz",
    }

    protocol: Protocol | None = setting(
        None,
        "What a serial port sends: binary samples (raw, the default), text with a column per "
        "channel, or the protocol of a Vallen spotWave.",
        needs=PORT,
    )
    duration_s: float | None = setting(
        None,
        "Seconds to record from a serial port, or to follow a file. By default, until Ctrl-C.",
        above=0,
        at_most=1e9,
        needs=GROWING,
    )
    baud_rate: int = setting(
        115_200, "Bits per second of a raw or lines port.", above=0, at_most=1e9, needs=STREAM
    )
    silence_s: float | None = setting(
        None,
        f"End after this many seconds with no data. By default {PORT_SILENCE_S} for a serial port, "
        "and never for a followed file.",
        above=0,
        at_most=1e6,
        needs=GROWING,
    )
    sample_type: SampleType = setting(
        "int16",
        "The type of the little-endian samples of a raw port or a raw binary file.",
        needs=BARE_SAMPLES,
    )
    channels: int | None = setting(
        None,
        "The number of channels in raw samples (by default 1), or of columns in a port's text "
        "lines (by default they are counted).",
        at_least=1,
        at_most=limits.CHANNELS,
        needs=BARE_SAMPLES,
    )
    zero_count: float | None = setting(
        None,
        "The sample value that means 0 V in a port, an array or a raw binary file. For a 12-bit "
        "converter with 0 V at mid-scale, it is 2048.",
        needs=UNSTATED_ZERO,
    )
    adc_bits: int | None = setting(
        None,
        "The converter's number of bits, which is needed to recognise clipping. By default, all "
        "the bits of a sample.",
        at_least=2,
        at_most=32,
        needs=COUNTS,
    )
    continuous: bool = setting(False, "Record the whole signal instead of hits.", needs=SPOTWAVE)
    threshold_db: float = setting(
        40.0,
        "The threshold of a hit, in dB re 1 µV at the sensor.",
        at_most=140,
        needs=(SPOTWAVE, _TRIGGERED),
    )
    hdt_us: int = setting(
        250,
        "The quiet time that ends a hit (DDT), in µs.",
        above=0,
        at_most=1e6,
        needs=(SPOTWAVE, _TRIGGERED),
    )
    pretrigger_us: float | None = setting(
        None,
        "The length of the pre-trigger, in µs. A spotWave keeps this much (by default 100). For "
        "an array or AEwin's waveform files, say how much they hold.",
        at_least=0,
        at_most=1e5,
        needs=(PRETRIGGER, _TRIGGERED),
    )
    post_duration_us: float | None = setting(
        None,
        "How many µs of waveform to keep after a hit. By default --hdt-us, since a hit's energy "
        "includes that time.",
        at_least=0,
        at_most=1e5,
        needs=(SPOTWAVE, _TRIGGERED),
    )
    highpass_hz: float | None = setting(
        None,
        "The lower edge of the spotWave's digital filter, in Hz.",
        above=0,
        at_most=1e6,
        needs=SPOTWAVE,
    )
    lowpass_hz: float | None = setting(
        None,
        "The upper edge of the spotWave's digital filter, in Hz.",
        above=0,
        at_most=1e6,
        needs=SPOTWAVE,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.highpass_hz or 0) >= (self.lowpass_hz or math.inf):
            raise UsageError("--highpass-hz is not below --lowpass-hz", "Swap or correct them")


Layout = Literal["hit-per-row", "hit-per-column", "channel-per-row", "channel-per-column"]

_JOINED_IN_TIME = Need("without --join time", lambda given: given.join == "time")


@dataclass(frozen=True, kw_only=True)
class AcquireSettings(TableSettings, DeviceSettings):
    """Read files or a serial device into a recording or hits.

    A continuous signal becomes a recording; triggered waveforms and hit tables become hits. It
    reads Vallen, Mistras, WAV, FLAC, NumPy, MATLAB, TDMS, TPC5, HDF5, raw binary, miniSEED, SAC,
    SEG-2, LeCroy, text and Excel files. It never guesses a sample rate or scale. If the source
    lacks one, it names the flag to give.

    \b
    Example:
      aecli acquire core7.tradb -o core7.h5 --label rock=granite
      aecli acquire core8.wav -o core8.h5 --volts-per-count 3.05e-4 --gain-db 40
      aecli acquire COM3 -o core9.h5 --protocol spotwave --duration-s 600
    """

    headings: ClassVar = {
        "Arrays and raw samples": "dataset layout header_bytes",
        "Several files or runs": "join offset_s run one_clock test_pulses",
    }

    all_need = (UNREAD,)

    specimen: str | None = setting(
        None, "The specimen's name. By default a table's specimen column, else the file's name."
    )
    label: dict[str, str] = setting({}, "A label for all the data, such as rock=granite.")
    sample_rate_hz: float | None = setting(
        None,
        "The sample rate of each channel in Hz, if the source does not state it.",
        above=0,
        needs=WAVEFORMS,
    )
    volts_per_count: float | None = setting(
        None,
        "The voltage of one step of an integer sample. It is at the converter if you give "
        "--gain-db, and otherwise at the sensor.",
        above=0,
        needs=WAVEFORMS,
    )
    gain_db: float | None = setting(
        None,
        "The amplifier's gain to remove, in dB.",
        at_least=-200,
        at_most=200,
        needs=AMPLIFIED,
        met=(0,),
    )
    format: str | None = setting(
        None,
        "The format, if the file's extension does not show it: vallen, mistras, wav, npy, matlab, "
        "tdms, tpc5, hdf5, raw, seismic, lecroy or text.",
        needs=FILES,
    )
    dataset: str | None = setting(
        None,
        "The HDF5 dataset, MATLAB variable or TDMS channel to read. Several, with commas "
        "between them, are the channels of one recording.",
        needs=DATASETS,
    )
    layout: Layout | None = setting(
        None,
        "What an array's axes are. By default a row is a hit, a single row is a recording, and "
        "three axes are (event, channel, sample).",
        needs=AXES,
    )
    header_bytes: int = setting(
        0, "Bytes to skip at the start of a raw binary file.", at_least=0, needs=RAW_FILE
    )
    join: Literal["channels", "time", "events"] | None = setting(
        None,
        "How several files become one test: recordings side by side (channels), recordings or "
        "runs of hits one after the other (time), or each file as one event (events).",
        needs=(FILES, JOINABLE),
    )
    offset_s: tuple[float, ...] = setting(
        (),
        "With --join time: for each file or run after the first, the time of the test at which "
        "its clock read 0, in seconds. By default it is taken from the files' dates.",
        needs=(_JOINED_IN_TIME, FILES, TIMES, UNDATED),
    )
    run: int | None = setting(
        None,
        "The number of the run to read, from 1, if the acquisition or its clock was restarted.",
        at_least=1,
        excludes=("join", "one_clock"),
        needs=(FILES, RUNS, TIMES),
        met=(1,),
    )
    one_clock: bool = setting(
        False,
        "Keep all hits with their times unchanged, even if the times step back or the acquisition "
        "was stopped.",
        excludes=("join",),
    )
    test_pulses: bool = setting(
        False, "Keep the hits that a Vallen or Mistras system marks as its own sensor test."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.specimen is not None and not self.specimen.strip():
            raise UsageError("--specimen is empty", "Give a name, or leave the flag out")
        for name in self.label:
            if name in HIT_COLUMNS or is_feature(name):
                finding = f"--label cannot be called '{name}', which is one of aecli's own columns"
                raise UsageError(finding, "Give the label another name")

    def check_source(self, *offers: Need) -> None:
        """Refuse the flags for which a source with these `offers` has no use."""
        self.check({need: need in offers for need in OF_SOURCES})
