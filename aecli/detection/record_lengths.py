"""The lengths that an instrument was set to record, by which set-ups are compared."""

import numpy as np

from aecli.columns import HIT_SAMPLES, PRETRIGGER_SAMPLES, RECORD_SAMPLES
from aecli.records.signals import Waveforms
from aecli.records.tables import Table


def record_lengths(table: Table, waveforms: Waveforms) -> Table:
    """The pre-trigger and length of each hit's record as the instrument stored it, or NaN.

    What detect-hits cuts from a recording has no set length: it follows the hit.
    """
    stored = np.where(waveforms.lengths > 0, 1, np.nan)
    own = {
        PRETRIGGER_SAMPLES: waveforms.pretrigger * stored,
        RECORD_SAMPLES: waveforms.lengths * stored * (np.nan if HIT_SAMPLES in table else 1),
    }
    return {name: table.get(name, values) for name, values in own.items()}
