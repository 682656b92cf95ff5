"""Where the set-ups of some specimens differ, and whether that could confound a result.

A model learns a difference of set-up as easily as a difference of rock, if the set-up is correlated
with the target. A single specimen with its own threshold or filter does no such harm.
"""

import logging
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from aecli.analysis.confounding import Floor, Groups, lopsided, pile_up
from aecli.collection import setups
from aecli.collection.setups import Range, SpecimenSetup
from aecli.errors import AecliError, listing
from aecli.records.meta import Setup
from aecli.records.tables import Array, Table, numbers, row_count
from aecli.settings.hits import ExtractSettings

log = logging.getLogger(__name__)

# What a setting changes. "choice": which channels or times were used. "hits": how each hit was
# recorded, cut or filtered. "level": only the threshold. "meaning": what the features measure.
Affects = Literal["choice", "hits", "level", "meaning"]

_OF_FEATURES = ("feature convention", "feature rule version", *ExtractSettings().as_dict())
_ONSET_SLACK = 0.1  # as a share of the record, since a slow rise also moves an onset
_FLOOR_SLACK_DB = 1.2  # many instruments write whole decibels
_FEWEST_HITS = 30  # fewer hits cannot show which channels were in use
_STRAY_CHANNEL = 0.02  # a channel with under this share of the busiest one's hits is not counted
_LEAST_CHANCE = 0.01  # if so many silent channels are less likely, the specimen lacked them
_REMEDY = (
    "Record and process all specimens alike, leave those specimens out, or give --allow-mismatch "
    "to pool them anyway"
)


@dataclass(frozen=True)
class Difference:
    setting: str
    affects: Affects
    specimens: dict[str, list[str]]  # by the text of their value, in ascending order
    note: str = ""

    @property
    def usual(self) -> str:
        """The commonest value. On a tie it is that of the first specimen by name."""
        return min(self.specimens, key=lambda k: (-len(self.specimens[k]), min(self.specimens[k])))

    @property
    def odd(self) -> list[str]:
        """The specimens that do not have the usual value."""
        return self._having(self.specimens.keys() - {self.usual})

    def _having(self, values: Iterable[str]) -> list[str]:
        return sorted(name for value in values for name in self.specimens[value])

    def __str__(self) -> str:
        others = listing((value for value in self.specimens if value != self.usual), 4)
        return (
            f"{setups.who_differs(self.odd)} from {listing(self.specimens[self.usual], 4)}: "
            f"{self.setting} {others} against {self.usual}{self.note}"
        )

    def between(self, groups: Groups) -> tuple[str, str] | None:
        """Two groups that are told apart by one value, or by all values up to some level."""
        values, weak = list(self.specimens), self.affects == "choice"
        sides = [[value] for value in values]
        if not (weak and self.setting == setups.FILTER):  # such conditions have no order
            sides += [values[:count] for count in range(2, len(values) - 1)]
        splits = ((self._having(side), self._having({*values} - {*side})) for side in sides)
        return next(filter(None, (lopsided(groups, *split, weak) for split in splits)), None)

    def harm(self, groups: Groups | None) -> str:
        """Why the specimens cannot be pooled, or "". Without `groups`, the aim is clustering."""
        if self.affects == "meaning":
            return "their features do not measure the same thing"
        if groups is not None:
            pair = self.between(groups)
            return "a model could tell {} from {} by that alone".format(*pair) if pair else ""
        most = self.specimens[self.usual]
        many = lopsided({"all": most + self.odd, "most": most}, self.odd, most)
        return "clusters could follow that alone" if many and self.affects != "choice" else ""


def require_poolable(
    specimens: Sequence[SpecimenSetup], found: Sequence[Difference], groups: Groups | None
) -> None:
    """Refuse a difference that could confound the result, and warn of the others."""
    for each in specimens:
        rates = each.setup.sample_rates_hz
        if rates and not setups.same_rate(rates[0], rates[-1]):
            mixed = f"mixes sample rates from {rates[0]:,.0f} to {rates[-1]:,.0f} Hz"
            raise AecliError(f"specimen {each.specimen} {mixed}", _REMEDY, each.path)
    for difference in found:
        if harm := difference.harm(groups):
            path = next(each.path for each in specimens if each.specimen in difference.odd)
            raise AecliError(f"{difference}, so {harm}", _REMEDY, path)
    for difference in each_once(found):
        log.warning("%s. That cannot explain a result, so all are pooled.", difference)


def each_once(found: Sequence[Difference]) -> list[Difference]:
    """The first difference of each set of specimens. One cause often changes several settings."""
    return list({frozenset(each.odd): each for each in reversed(found)}.values())[::-1]


def usual_setup(specimens: Sequence[SpecimenSetup]) -> Setup:
    """The set-up that most of the specimens share."""
    odd = {
        name for each in in_descriptions(specimens) if each.affects != "choice" for name in each.odd
    }
    usual = [each for each in specimens if each.specimen not in odd] or specimens[:1]
    return setups.merged([each.setup for each in usual])


def in_descriptions(specimens: Sequence[SpecimenSetup]) -> Iterator[Difference]:
    """The differences in what the files say of their set-ups. Unknown values are skipped."""

    def compared(
        setting: str,
        affects: Affects,
        values: Sequence[Any],
        words: Callable[[Any], str] = str,
        alike: Callable[[Any, Any], bool] = operator.eq,
        note: str = "",
    ) -> Iterator[Difference]:
        named = zip((each.specimen for each in specimens), values, strict=True)
        if len(found := _by_value(named, words, alike)) > 1:
            yield Difference(setting, affects, found, note)

    rates = [next(iter(each.setup.sample_rates_hz), None) for each in specimens]
    yield from compared("sample rate", "meaning", rates, "{:,.0f} Hz".format, setups.same_rate)
    thresholds = [each.setup.threshold_db for each in specimens]
    yield from compared("threshold", "level", thresholds, setups.decibels, _one_within_other)
    for channel in sorted({channel for each in specimens for channel in each.thresholds_db}):
        own = [each.thresholds_db.get(channel) for each in specimens]
        note = f" on channel {channel}"
        yield from compared("threshold", "level", own, setups.decibels, _same_range, note)
    names = dict.fromkeys(name for each in specimens for name in each.setup.settings)
    for name in (each for each in names if each != setups.FILTER):
        values = [each.setup.settings.get(name) for each in specimens]
        yield from compared(name, "meaning" if name in _OF_FEATURES else "hits", values)
    filters = [setups.conditions_of(each.setup) for each in specimens]
    choices = [set(filter(setups.only_chooses, own)) for own in filters]
    by_values = map(operator.sub, filters, choices)
    yield from compared(setups.FILTER, "hits", list(map(setups.joined, by_values)))
    yield from compared(setups.FILTER, "choice", list(map(setups.joined, choices)))
    onsets = [each.onsets for each in specimens]
    note = " into the record, as with another pre-trigger"
    yield from compared("onsets", "hits", onsets, lambda x: f"{100 * x[0]:.0f} %", _near, note)


def in_hits(specimens: Sequence[SpecimenSetup], hits: Mapping[str, Table]) -> Iterator[Difference]:
    """The differences that each specimen's `hits` show in `channel` and `amplitude_db`."""
    used = {name: own["channel"] for name, own in hits.items() if row_count(own) >= _FEWEST_HITS}
    if len(found := _by_value(_channel_counts(used).items(), str, operator.eq)) > 1:
        yield Difference("number of channels", "choice", found)
    fixed = [each.specimen for each in specimens if each.fixed_threshold]
    levels = {name: numbers(hits[name], "amplitude_db") for name in fixed}
    yield from _other_floors(levels, "")
    channels = {channel for name in fixed for channel in np.unique(hits[name]["channel"]).tolist()}
    for channel in sorted(channels) if len(channels) > 1 else ():
        own = {name: levels[name][hits[name]["channel"] == channel] for name in levels}
        yield from _other_floors(own, f" on channel {channel:g}")


def _other_floors(levels_db: Mapping[str, Array], where: str) -> Iterator[Difference]:
    """Each way to split the specimens into those with a threshold and those with hits below it.

    The split with the widest gap comes first.
    """
    floors = {name: floor for name, own in levels_db.items() if (floor := Floor.of(own))}
    names = sorted(floors, key=lambda name: floors[name].lowest_db)
    lowest_db = np.array([floors[name].lowest_db for name in names])
    levels = [each.least_db - _FLOOR_SLACK_DB for each in floors.values()]
    cuts = sorted(set(np.searchsorted(lowest_db, levels).tolist()) - {0})
    for cut in sorted(cuts, key=lambda cut: lowest_db[cut - 1] - lowest_db[cut]):
        # A lack of weak hits shows a threshold only if the amplitudes pile up just above it.
        if pile_up(levels_db[name] for name in names[cut:]):
            sides = slice(cut), slice(cut, None)
            found = {f"{np.median(lowest_db[side]):.1f} dB": sorted(names[side]) for side in sides}
            note = f"{where}, as with another threshold or gain"
            yield Difference("lowest amplitude", "level", found, note)


def _channel_counts(channels: Mapping[str, Array]) -> dict[str, int]:
    """How many channels each specimen had, from the channel of each of its hits.

    With few hits and many channels, some channels have no hit by chance. So the specimens whose
    silent channels are explained by chance share one count, taken from all their hits together.
    The same is then done for the remaining specimens.
    """
    if not channels:
        return {}
    seen = {name: np.unique_counts(np.nan_to_num(own)) for name, own in channels.items()}
    every = np.unique(np.concatenate([own.values for own in seen.values()]))
    counts = {name: np.zeros(len(every)) for name in seen}
    for name, own in seen.items():
        counts[name][np.searchsorted(every, own.values)] = own.counts
    shares = np.mean([own / own.sum() for own in counts.values()], axis=0)
    full = [name for name, own in counts.items() if not _lacks_channels(own, shares)]
    if not full:
        return {name: int(_in_use(own).sum()) for name, own in counts.items()}
    together = _in_use(np.sum([counts[name] for name in full], axis=0))
    others = {name: own for name, own in channels.items() if name not in full}
    return dict.fromkeys(full, int(together.sum())) | _channel_counts(others)


def _in_use(counts: Array) -> Array:
    return np.asarray(counts >= _STRAY_CHANNEL * counts.max())


def _lacks_channels(counts: Array, shares: Array) -> bool:
    """Whether more channels are silent than chance explains, given the usual `shares` of the hits.

    A channel with the share q gets none of n hits with the probability (1 − q)ⁿ. The channels are
    taken as independent, so the number of silent ones has a Poisson binomial distribution.
    """
    silent = ~_in_use(counts) & (counts < counts.sum() * shares / 4)  # and not just usually weak
    chances = np.ones(1)  # of missing no channel, one channel, and so on
    for miss in (1 - shares) ** counts.sum():
        chances = np.convolve(chances, [1 - miss, miss])
    return bool(np.sum(chances[silent.sum() :]) < _LEAST_CHANCE)


def _by_value(
    values: Iterable[tuple[str, Any]],
    words: Callable[[Any], str],
    alike: Callable[[Any, Any], bool],
) -> dict[str, list[str]]:
    """The specimens by their value in words, in the order of the values. None is unknown."""
    kinds: list[tuple[Any, dict[str, None]]] = []
    for name, value in (pair for pair in values if pair[1] is not None):
        if (names := next((own for first, own in kinds if alike(first, value)), None)) is None:
            kinds.append((value, names := {}))
        names[name] = None
    ranked = sorted(kinds, key=lambda kind: kind[0])
    return {words(value): [*names] for value, names in ranked}


def _one_within_other(one: Range, other: Range) -> bool:
    """A specimen may lack some of another's channels, and with them their thresholds."""
    return setups.within(one, other) or setups.within(other, one)


def _same_range(one: Range, other: Range) -> bool:
    return setups.within(one, other) and setups.within(other, one)


def _near(one: Range, other: Range) -> bool:
    return max(one[0] - other[1], other[0] - one[1]) <= _ONSET_SLACK
