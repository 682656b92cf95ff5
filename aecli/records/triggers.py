"""When a hit was triggered, with or without a clock."""

import numpy as np

from aecli.columns import TRIGGER_OFFSET
from aecli.records.tables import Array, Table, numbers


def trigger_time_s(hits: Table) -> Array:
    """The time of each waveform's sample number `pretrigger`.

    It is `time_s`. Without a clock it counts from the trigger of the record as it was acquired,
    which the channels of one event share.
    """
    time_s = numbers(hits, "time_s")
    return np.where(np.isnan(time_s), np.nan_to_num(numbers(hits, TRIGGER_OFFSET)), time_s)
