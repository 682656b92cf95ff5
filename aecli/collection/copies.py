"""Finds the same hits under two names. They could then both train a model and score it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from aecli.records.meta import Sketch
from aecli.records.tables import Array, Table, concatenate, is_text, take
from aecli.store.identity import mix

COLUMNS_HASHED = 6

_FEWEST_SHARED = 5  # the fewest hits that two specimens must share to count as copies
_ROWS_AT_ONCE = 2**15
_MARKS = 512  # the hashes kept for each specimen and length of run
_DROPPED_BITS = np.uint64(40)  # leaves 3 to 4 digits, which a copy saved as text still has

# Comparing single hits finds a copy even if it lacks some hits. But in a coarse table, such as one
# of whole decibels and counts, rows are equal by chance. There, runs of consecutive hits are used.
# A length of run is used for a specimen only if hardly any of its runs repeat.
_RUNS = (1, 4, 16)
_LEAST_DISTINCT_SHARE = 0.99
_FEWEST_SINGLE_HITS = 30  # fewer could all differ even in a coarse table


def repeated_group(
    ids: Array, group: Array, fewest: int = _FEWEST_SHARED
) -> tuple[int, int] | None:
    """A later and an earlier group that share `fewest` ids or more, and most of one group's ids."""
    _, first, same_as = np.unique(ids, return_index=True, return_inverse=True)
    first_group, sizes = group[first][same_as], np.bincount(group)
    repeated = first_group != group
    pairs, counts = np.unique([group[repeated], first_group[repeated]], axis=1, return_counts=True)
    for (later, earlier), count in zip(pairs.T, counts, strict=True):
        if count >= fewest and 2 * count > min(sizes[later], sizes[earlier]):
            return int(later), int(earlier)
    return None


def hashed(columns: Iterable[Array], rows: int) -> Array:
    """A hash of each row's numbers, to their first few digits."""
    hashes = np.zeros(rows, np.uint64)
    for column in (column for column in columns if not is_text(column)):
        for part in (slice(at, at + _ROWS_AT_ONCE) for at in range(0, rows, _ROWS_AT_ONCE)):
            bits = column[part].astype(float).view(np.uint64)
            hashes[part] = mix(hashes[part], (bits >> _DROPPED_BITS << _DROPPED_BITS).view(float))
    return hashes


def sketch_of(hashes: Array, specimens: Mapping[str, Array], columns: Sequence[str]) -> Sketch:
    """Keep the smallest hashes of each specimen's runs of hits. A copy keeps the same ones."""
    parts = [_marks(0, 0, hashes[:0])]
    for index, rows in enumerate(specimens.values()):
        runs, length = hashes[rows], 1
        for wanted in _RUNS:
            while length < wanted:  # join each run with the one that follows it
                later = (runs[length:] >> np.uint64(12)).astype(float)
                runs, length = mix(runs[: len(later)], later), 2 * length
            marks = np.sort(runs)
            marks = marks[np.diff(marks, prepend=~marks[:1]) != 0]
            enough = len(marks) >= (_FEWEST_SINGLE_HITS if length == 1 else _FEWEST_SHARED)
            if enough and len(marks) >= _LEAST_DISTINCT_SHARE * len(runs):
                parts.append(_marks(index, length, marks[:_MARKS].copy()))
    return Sketch(tuple(columns), tuple(specimens), concatenate(parts))


def _marks(specimen: int, run: int, marks: Array) -> Table:
    owner, runs = np.full(len(marks), specimen, np.int32), np.full(len(marks), run, np.uint8)
    return {"specimen": owner, "run": runs, "mark": marks}


def only(sketch: Sketch, specimens: Iterable[str]) -> Sketch:
    """The part of a sketch that is about `specimens`."""
    kept = np.isin(sketch.specimens, list(specimens))
    marks = take(sketch.marks, kept[sketch.marks["specimen"]])
    marks["specimen"] = (np.cumsum(kept, dtype=np.int32) - 1)[marks["specimen"]]
    return replace(sketch, specimens=tuple(np.array(sketch.specimens)[kept].tolist()), marks=marks)


def matching(ours: Sketch, theirs: Sketch) -> Iterator[tuple[str, str]]:
    """The pairs of specimens, ours and theirs, that share most of the smaller one's hits."""
    for run in _RUNS:
        own, other = (take(each.marks, each.marks["run"] == run) for each in (ours, theirs))
        for (first, second), shared in _shared_marks(own, other).items():
            if shared < _FEWEST_SHARED:
                continue
            both = [_of_specimen(own, first), _of_specimen(other, second)]
            # A sketch keeps only the smallest hashes, so compare up to where both are complete.
            known = min(marks[-1] for marks in both)
            if 2 * shared > min(np.count_nonzero(marks <= known) for marks in both):
                yield ours.specimens[first], theirs.specimens[second]


def _shared_marks(own: Table, other: Table) -> Counter[tuple[int, int]]:
    """How many hashes each pair of specimens shares. In `other`, a hash counts for one specimen."""
    marks, firsts = np.unique(other["mark"], return_index=True)
    found = take(own, np.isin(own["mark"], marks))
    owners = other["specimen"][firsts[np.searchsorted(marks, found["mark"])]]
    return Counter(zip(found["specimen"].tolist(), owners.tolist(), strict=True))


def _of_specimen(marks: Table, specimen: int) -> Array:
    return marks["mark"][slice(*np.searchsorted(marks["specimen"], [specimen, specimen + 1]))]
