"""Detection sample by sample, in plain Python, for the tuned code to agree with."""

from itertools import pairwise

import numpy as np


def group(active, hdt, hlt, longest):
    """The first and last sample of each hit."""
    hits, first, last, deaf_until = [], None, None, 0
    for index, is_active in enumerate(active):
        if first is not None and (index - last > hdt or index - first >= longest):
            hits.append((first, last))
            first, deaf_until = None, index + hlt
        if is_active and index >= deaf_until:
            first, last = index if first is None else first, index
    return hits if first is None else [*hits, (first, last)]


def floating(signal, window, factor, beta):
    """Which samples are active. The signal is a whole number of windows long."""
    cycles = []
    for start in range(0, len(signal), window):
        part = signal[start : start + window]
        turns = ((part[1:] < 0) != (part[:-1] < 0)) | ((part[1:] == 0) & (part[:-1] == 0))
        edges = [0, *np.flatnonzero(turns) + 1, window]
        peaks = [abs(part[a:b]).max() for a, b in pairwise(edges)]
        level = factor * np.repeat(peaks, np.diff(edges)).mean()
        cycles += [(start + a, peak > level) for a, peak in zip(edges, peaks, strict=False)]
    active, state = np.zeros(len(signal), bool), False
    for number, (start, _) in enumerate(cycles):
        ahead = [above for _, above in cycles[number : number + beta]]
        if not any(above == state for above in ahead) and (state or len(ahead) == beta):
            state = not state
        active[start:] = state
    return active


def sta_lta(signal, noise, sta, lta, on, off):
    short = long = noise**2
    active, state = [], False
    for value in signal:
        short += (value**2 - short) / sta
        state = short > (off if state else on) * long
        if not state:
            long += (value**2 - long) / lta
        active.append(state)
    return active
