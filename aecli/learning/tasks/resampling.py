"""95 % intervals of scores. Specimens are resampled, since their hits are not independent."""

from collections.abc import Callable, Mapping

import numpy as np

from aecli.records.tables import Array

_RESAMPLES = 2000
_FEWEST_DEGREES_OF_FREEDOM = 2
_NO_SPREAD = 1e-12


def intervals(
    totals: Array,
    scores_of: Callable[[Array], dict[str, Array]],
    strata: Array,
    bounds: Mapping[str, tuple[float, float]],
) -> dict[str, tuple[float, float]]:
    """Each score ± t × its spread over resamples, within its `bounds`.

    `totals` has the specimens along its first axis, and `scores_of` takes their sum, or a stack of
    such sums. Specimens are redrawn within their stratum. Percentiles of the resamples would be
    far too narrow for the handful of specimens that a study has, hence Student's t.
    There are no intervals if the specimens are too few or all score alike, which bounds nothing.
    """
    from scipy.special import stdtrit

    groups = [np.flatnonzero(strata == each) for each in np.unique(strata)]
    if (freedom := len(totals) - len(groups)) < _FEWEST_DEGREES_OF_FREEDOM:
        return {}
    random = np.random.default_rng(0)
    draws = np.hstack([random.choice(group, (_RESAMPLES, len(group))) for group in groups])
    resampled = scores_of(np.stack([totals[draw].sum(axis=0) for draw in draws]))
    reach = float(stdtrit(freedom, 0.975) * np.sqrt(len(totals) / freedom))
    found = {}
    for name, value in scores_of(totals.sum(axis=0)).items():
        known = resampled[name][np.isfinite(resampled[name])]
        half = reach * float(known.std()) if len(known) else np.nan
        low, high = np.clip([value - half, value + half], *bounds[name]).tolist()
        found[name] = (low, high)
    return found if any(high - low > _NO_SPREAD for low, high in found.values()) else {}
