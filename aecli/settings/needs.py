"""The conditions under which a setting has an effect. Each setting's declaration names them.

The needs below depend on the data, so the step that opens it tells `Settings.check` which are met.
A need that depends on other settings has a `holds`, and is declared beside those settings.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Need:
    lack: str  # ends the sentence "--NAME does nothing ..."
    holds: Callable[[Any], object] | None = None  # given the settings


# What a reader or a port's protocol may offer.
FILES = Need("for a serial port")
PORT = Need("without a serial port")
GROWING = Need("for a finished file")
STREAM = Need("without a port that sends raw samples or lines")
SPOTWAVE = Need("without --protocol spotwave")
BARE_SAMPLES = Need("without a raw binary file, or a port that sends raw samples or lines")
RAW_FILE = Need("without a raw binary file")
COUNTS = Need("for a source that holds no counts, or that states their range")
UNSTATED_ZERO = Need("for a source that holds no samples, or that states their zero")
AXES = Need("for a source that states what its rows and columns are")
DATASETS = Need("without a file of several arrays")
PRETRIGGER = Need("for a recording, or for hits that state their own")
HEADER = Need("without a table of hits, samples or loads in a text file or a workbook")
WORKBOOK = Need("without an Excel workbook")
COLUMNS = Need("without a table that it could describe")
OF_SOURCES = (
    *(FILES, PORT, GROWING, STREAM, SPOTWAVE, BARE_SAMPLES, RAW_FILE, COUNTS, UNSTATED_ZERO),
    *(AXES, DATASETS, PRETRIGGER, HEADER, WORKBOOK, COLUMNS),
)

# What is known once the data is open.
UNREAD = Need("for files that aecli has written")
WAVEFORMS = Need("for hits without waveforms")
AMPLIFIED = Need("for a table whose values are already those at the sensor")
RUNS = Need("for a recording")
TIMES = Need("for hits that have no times")
UNDATED = Need("for traces, which state their own times")
JOINABLE = Need("for these hits: --specimen makes one specimen of several files")
RECORDING = Need("for a source of hits")
THRESHOLD = Need("where no whole waveform has a threshold")
UNGROUPED = Need("for hits that have events of their own")
FINISHED = Need("in monitor")

# Of `label`.
CURVE = Need("without a load curve")
LOAD_INPUT = Need("without --load-input")
LISTED_CURVES = Need("unless the curves come from a manifest's load column")
TWO_CLOCKS = Need("where the load and the hits come from one file")
UNSTAGED = Need("where the stages are given")
DISPLACEMENT = Need("without a displacement in mm from which to compute the strain")

# Of results.
AMPLITUDES = Need("without amplitudes")
RA_AND_AF = Need("without RA values and average frequencies")
PEAK_FREQUENCIES = Need("without peak frequencies")
TABLE_OUTPUT = Need("for an output that is not a table")
TARGET = Need("without a target")
CNN = Need("for a model that reads features")
NETWORK = Need("where no network is trained, and none reads waveforms")
UNSCALED = Need("with principal components, which select has scaled")
