"""Opening Vallen's SQLite files, and finding the two that belong together.

Only their tables are queried. A view is SQL that came with the file, and might never end.
"""

import contextlib
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import apsw

from aecli.errors import AecliError, concerning
from aecli.records.tables import Array, Table
from aecli.sources.opening import TEST_PULSE
from aecli.sources.vallen.snapshot import Snapshots

_PARTNER = {".pridb": ".tradb", ".tradb": ".pridb"}
_PREFIX = {".pridb": "ae", ".tradb": "tr"}
_DISTINCTIVE_FIELDS = ("Time", "Chan", "Amp", "Data")  # the fields in which two tests differ
_SETUP_BYTES = 2**24
_SIGNS_OF_DAMAGE = (apsw.Error, zlib.error, ElementTree.ParseError, LookupError, ValueError)
_STATUS_BITS = {
    "clipped": 1 << 4,
    "timeout": 1 << 0 | 1 << 8,  # cut off as too long, or the rest of a hit that was
    TEST_PULSE: 1 << 6 | 1 << 11,  # received or sent
}


def status_columns(status: Array) -> Table:
    """What the Status of hits or waveforms says of them."""
    return {name: (status & bits) != 0 for name, bits in _STATUS_BITS.items()}


class Database:
    """A .pridb or .tradb, open for reading."""

    def __init__(self, connection: apsw.Connection, path: Path) -> None:
        prefix = _PREFIX[path.suffix.lower()]
        self.path, self._data = path, f"{prefix}_data"
        self.execute: Callable[..., Any] = connection.execute
        self.lost: set[int] | None = None  # if set, damaged waveforms are listed here, not refused
        kinds = dict(self.execute("SELECT name, type FROM sqlite_master WHERE type != 'trigger'"))
        self._tables = {name for name, kind in kinds.items() if kind == "table"}
        if not {f"{prefix}_{name}" for name in ("data", "params", "globalinfo")} <= self._tables:
            raise AecliError("is a database without Vallen's tables", "Check the file's ending")
        self.info = dict(self.execute(f"SELECT Key, Value FROM {prefix}_globalinfo"))
        self.ticks_per_s = float(self.info["TimeBase"] or 0)
        if not self.ticks_per_s > 0:
            raise ValueError("its time base is not positive")

    @property
    def is_recording(self) -> bool:
        """Whether the file says that an acquisition has it open, even if suspended."""
        return str(self.info.get("FileStatus")) in ("1", "2")

    def report_damage(self, trai: int, finding: str, remedy: str) -> None:
        """Refuse the file for a damaged waveform, unless its reader can do without it."""
        if self.lost is None:
            raise AecliError(f"waveform {trai} {finding}", remedy)
        self.lost.add(trai)

    def last_row(self) -> int:
        return self.execute(f"SELECT max(rowid) FROM {self._data}").fetchone()[0] or 0

    def fingerprint(self, last_row: int) -> tuple[object, ...]:
        """The id, the first row and `last_row`. The id alone is the same in a reused copy."""
        fields = ", ".join(name for name in self.columns(self._data) if name in _DISTINCTIVE_FIELDS)
        rows = f"SELECT rowid, {fields} FROM {self._data} WHERE rowid <= ? ORDER BY rowid"
        ends = (self.execute(f"{rows} {way} LIMIT 1", [last_row]) for way in ("ASC", "DESC"))
        return self.info.get("FileID"), *(end.fetchall() for end in ends)

    def columns(self, table: str) -> list[str]:
        """A table's columns; none if there is no such table."""
        rows = self.execute(f"PRAGMA table_info({table})") if table in self._tables else []
        return [row[1] for row in rows]


@contextlib.contextmanager
def open_database(file: Path | Snapshots) -> Iterator[Database]:
    """The last commit of a file. It is neither changed nor locked, and may still be written to."""
    snapshots = Snapshots(file) if isinstance(file, Path) else file
    with reading(snapshots.path), snapshots.latest() as connection:
        yield Database(connection, snapshots.path)


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report a failure to read from the database `path` as a fault of that file."""
    with concerning(path):
        try:
            yield
        except _SIGNS_OF_DAMAGE as error:
            finding = f"is cut short, damaged or not a Vallen file ({error})"
            raise AecliError(finding, "Copy it again, once the acquisition has ended") from error
        except OSError as error:
            raise AecliError(f"cannot be read ({error.strerror})", "Check the path") from error


def pairs(paths: Sequence[Path]) -> list[list[Path]]:
    """Each file followed by its partner, if it has one. Both may have been given."""
    groups: list[list[Path]] = []
    for path in paths:
        if path.suffix.lower() not in _PARTNER:
            raise AecliError("ends in neither .pridb nor .tradb", "Give it its own ending", path)
        if not any(path.samefile(file) for group in groups for file in group):
            groups.append([path, *_partners(path)[:1]])
    return groups


def _partners(path: Path) -> list[Path]:
    """The file of the same name or else, if one was renamed, the only one with the same id."""
    suffix = _PARTNER[path.suffix.lower()]
    others = [file for file in sorted(path.parent.iterdir()) if file.suffix.lower() == suffix]
    if namesakes := [file for file in others if file.stem == path.stem]:
        return namesakes
    linked = [file for file in others if _are_one_test(path, file)]
    return linked if len(linked) == 1 else []


def _are_one_test(*paths: Path) -> bool:
    """Whether a .pridb and a .tradb belong together.

    Their ids must match. A reused copy keeps its id, so if the waveforms include test pulses, the
    hits must include some too.
    """

    def has_pulses(database: Database, rows: str) -> bool:
        query = f"SELECT 1 FROM {rows} Status & {_STATUS_BITS[TEST_PULSE]}"
        return bool(database.execute(query).fetchone())

    pri, tra = sorted(paths, key=lambda path: path.suffix.lower())
    with contextlib.suppress(AecliError), open_database(pri) as hits, open_database(tra) as waves:
        if hits.info["FileID"] and hits.info["FileID"] == waves.info["ReferenceID"]:
            hits_have_pulses = has_pulses(hits, "ae_data WHERE SetType = 2 AND")
            return hits_have_pulses or not has_pulses(waves, "tr_data WHERE")
    return False


class ChannelSetup(NamedTuple):
    ddt_s: float
    threshold_db: float
    gain_db: float


class VallenSetup(NamedTuple):
    continuous: bool
    channels: dict[int, ChannelSetup]  # the enabled ones


def read_setups(pridb: Database) -> dict[int, VallenSetup]:
    """The acquisition settings, by the id that a hit's parameters refer to."""
    if not pridb.columns("acq_setup"):
        return {}
    rows = pridb.execute("SELECT ID, CAST(Data AS BLOB) FROM acq_setup WHERE Data NOT NULL")
    return {number: _parsed(data) for number, data in rows}


def _parsed(data: bytes) -> VallenSetup:
    root = ElementTree.fromstring(zlib.decompressobj().decompress(data, _SETUP_BYTES))
    channels = {
        int(channel.attrib["Channel"]): ChannelSetup(
            float(ae.get("DDT", "nan")) / 1e6,
            float(ae.get("Thr", "nan")),
            float(ae.get("CalcGain", "nan")),
        )
        for channel in root.iter("AEChannel")
        for ae in channel.findall("AE[@Enabled='True']")
    }
    return VallenSetup(root.find(".//Application[@ContinuousMode='True']") is not None, channels)
