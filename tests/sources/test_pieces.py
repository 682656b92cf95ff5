from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from aecli.sources.pieces import side_by_side

gaps_and_lengths = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9)), max_size=6)


@given(st.lists(gaps_and_lengths, min_size=1, max_size=3))
def test_every_sample_keeps_its_time_or_is_counted(plans):
    streams, times = [], []
    for plan in plans:
        ends = np.cumsum([gap + length for gap, length in plan]).tolist()
        runs = [np.arange(end - length, end) for end, (_, length) in zip(ends, plan, strict=True)]
        streams.append([(end - len(run), run[None]) for end, run in zip(ends, runs, strict=True)])
        times.append({time for run in runs for time in run.tolist()})
    losses, kept = Counter(), []
    for block in side_by_side(streams, 1.0, losses):
        start = kept[-1] + 1 if block.start_s is None else int(block.start_s)
        expected = list(range(start, start + block.samples.shape[1]))
        assert block.samples.tolist() == [expected] * len(plans)
        kept += expected
    assert kept == sorted(set.intersection(*times))
    assert sum(losses.values()) == sum(map(len, times)) - len(kept) * len(plans)
