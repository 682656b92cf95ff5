"""The lengths that an instrument was set to record, by which set-ups are compared."""

import numpy as np

from aecli.columns import PRETRIGGER_SAMPLES, RECORD_SAMPLES
from aecli.records.signals import Waveforms
from aecli.records.tables import Table


def record_lengths(table: Table, waveforms: Waveforms) -> Table:
    """The pre-trigger and length of each hit's record as it was first stored; NaN with none."""
    own = {PRETRIGGER_SAMPLES: waveforms.pretrigger, RECORD_SAMPLES: waveforms.lengths}
    return {
        name: table[name] if name in table else np.where(waveforms.lengths > 0, values, np.nan)
        for name, values in own.items()
    }
