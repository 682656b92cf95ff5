"""Whether the press's clock may be taken for the AE system's when the user has not said so."""

import logging
from dataclasses import dataclass

import numpy as np

from aecli.errors import AecliError
from aecli.records.tables import Array
from aecli.stages.alignment import NoFailure, failure_offset_s, largest_drops
from aecli.stages.labels import Labelling, interval_at

log = logging.getLogger(__name__)

_MOST_MOVED = 0.02  # of the hits
_OTHER_LOAD = 0.05  # of the peak
_APART_S = 1.0
_EARLY = 0.75  # of the time up to the drop


@dataclass
class ClockCheck:
    """Counts the hits that the offset from the failure would label otherwise."""

    labelling: Labelling  # made with no offset
    offset_s: float
    drop_s: float
    hits: int = 0
    moved: int = 0
    last_s: float = -np.inf

    def add(self, time_s: Array) -> None:
        time_s = time_s[np.isfinite(time_s)]
        self.hits += len(time_s)
        self.moved += int(np.count_nonzero(self._moves(time_s)))
        self.last_s = max(self.last_s, time_s.max(initial=-np.inf))

    def _moves(self, time_s: Array) -> Array:
        """Which hits get another stage.

        Another load counts too if the curve gives no stages, or if the clocks plainly differ.
        """
        loading, finding = self.labelling.loading, self.labelling.finding
        assert loading is not None
        both = time_s, time_s - self.offset_s
        found = (self.labelling.stages or []) if finding else []
        moves = np.not_equal(*(interval_at(each, found) for each in both))
        # Within one reading, the curve does not say what the load was.
        reading_s = np.median(np.diff(loading.curve["time_s"]))
        plainly_apart = abs(self.offset_s) > _APART_S and self.labelling.bursts.has_failure()
        if abs(self.offset_s) > reading_s and (plainly_apart or not (finding and finding.line)):
            one, other = (loading.share_at(each) for each in both)
            moves |= ~np.isclose(one, other, rtol=0, atol=_OTHER_LOAD, equal_nan=True)
        return np.asarray(moves)

    def refuse_if_apart(self) -> None:
        labelling = self.labelling
        assert labelling.loading is not None
        start_s = labelling.loading.curve["time_s"][0]
        # Hits that stop early in the test, as the first N do, did not hear the failure at all.
        stop_early = start_s <= self.last_s < start_s + _EARLY * (self.drop_s - start_s)
        if self.moved <= _MOST_MOVED * self.hits or (
            stop_early and not labelling.bursts.has_failure()
        ):
            return
        when = f"{abs(self.offset_s):.3g} s {'after' if self.offset_s > 0 else 'before'}"
        raise AecliError(
            f"the largest burst of AE of {labelling.specimen} is {when} the load's drop, so the "
            f"clocks seem to differ. Aligned, {self.moved:,} of its {self.hits:,} hits would get "
            "another stage or load",
            "Give --align-failure, or --clock-offset-s (0 if they do agree)",
        )


def clock_check(labelling: Labelling) -> ClockCheck | None:
    """None where the curve and the hits show no failure to compare the clocks by, or agree."""
    assert labelling.loading is not None
    curve = labelling.loading.curve
    try:
        offset_s = failure_offset_s(curve, labelling.bursts)
    except NoFailure as reason:
        log.info("The clocks of %s are taken to agree: %s.", labelling.specimen, reason.finding)
        return None
    # The drop is put halfway between two readings, and may have come at either.
    if abs(offset_s) <= np.median(np.diff(curve["time_s"])) / 2:
        return None
    return ClockCheck(labelling, offset_s, largest_drops(curve)[0][0])
