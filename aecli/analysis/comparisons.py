"""Whether the groups of a study differ in each quantity. A specimen is one observation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from aecli.errors import listing
from aecli.records.tables import Array, Table, table_of_rows

FEWEST_SPECIMENS = 3  # in a group, for a test
_ROUNDING = 1e-12

# These span orders of magnitude, and their scatter grows with their size.
_LOGARITHMIC = ("hits", "events", "hit_rate_hz", "event_rate_hz", "total_counts", "total_energy_aj")


@dataclass(frozen=True)
class Outcome:
    test: str
    effect_size: float  # ω²: the share of the variance that the groups explain, from 0 to 1
    p_value: float


def group_means(members: Table, by: str, groups: Sequence[str], names: Sequence[str]) -> Table:
    """A row for each of the quantities `names` in each group that has a value of it."""
    rows = []
    for name in names:
        for group, values in _values_by_group(members, by, groups, name).items():
            low, high = mean_interval(values)
            rows.append(
                {
                    "quantity": name,
                    "group": group,
                    "specimens": len(values),
                    "mean": values.mean(),
                    "standard_deviation": values.std(ddof=1) if len(values) > 1 else np.nan,
                    "interval_low": low,
                    "interval_high": high,
                }
            )
    return table_of_rows(rows)


def compare_groups(
    members: Table, by: str, groups: Sequence[str], names: Sequence[str], barred: Mapping[str, str]
) -> Table:
    """A test of each quantity, corrected for multiple testing. `barred` says why some get none.

    A specimen with a row in several groups, as with stages, is compared with itself.
    """
    paired = len(np.unique(members["specimen"])) < len(members["specimen"])
    rows = []
    for name in names:
        outcome, specimens, note = None, 0, barred.get(name, "")
        if not note:
            outcome, specimens, note = _test(members, by, groups, name, paired)
        row = {"quantity": name, "test": "", "specimens": specimens}
        row |= vars(outcome or Outcome("", np.nan, np.nan))
        rows.append(row | {"p_corrected": np.nan, "note": note})
    table = table_of_rows(rows)
    return table | {"p_corrected": holm(table["p_value"])}


def _values_by_group(members: Table, by: str, groups: Sequence[str], name: str) -> dict[str, Array]:
    values = members[name].astype(float)
    found = {group: values[(members[by] == group) & np.isfinite(values)] for group in groups}
    return {group: own for group, own in found.items() if len(own)}


def _test(
    members: Table, by: str, groups: Sequence[str], name: str, paired: bool
) -> tuple[Outcome | None, int, str]:
    """The outcome, the number of specimens in the test, and a note."""
    values = _values_by_group(members, by, groups, name)
    tested = [group for group, own in values.items() if len(own) >= FEWEST_SPECIMENS]
    if len(tested) < 2:
        return None, 0, f"too few specimens: it needs {FEWEST_SPECIMENS} in each of two groups"
    notes = []
    if few := [group for group in groups if group not in tested]:
        notes.append(f"without {listing(few, 4)} (too few specimens)")
    # Equal values come from rounding or saturation. Their variance of 0 would fake a difference.
    if flat := [group for group in tested if not (paired or _scatters(values[group]))]:
        notes.append(f"without {listing(flat, 4)} (no scatter)")
        if len(tested := [group for group in tested if group not in flat]) < 2:
            return None, 0, f"no scatter within {listing(flat, 4)}"
    samples = [values[group] for group in tested]
    if paired:
        samples = list(_by_specimen(members, by, tested, name).T)
        if len(samples[0]) < FEWEST_SPECIMENS:
            return None, 0, f"too few specimens: it needs {FEWEST_SPECIMENS} that have every group"
    logarithms = name in _LOGARITHMIC and all((each > 0).all() for each in samples)
    samples = [np.log10(each) if logarithms else each for each in samples]
    if paired:
        outcome, specimens = within_specimens(np.column_stack(samples)), len(samples[0])
    else:
        outcome, specimens = between_specimens(samples), sum(map(len, samples))
    if outcome is None:
        return None, 0, "no scatter within the groups"
    return outcome, specimens, "; ".join(["of the logarithms"] * logarithms + notes)


def _scatters(values: Array) -> bool:
    return bool(np.ptp(values) > _ROUNDING * np.abs(values).max())


def _by_specimen(members: Table, by: str, groups: Sequence[str], name: str) -> Array:
    """The values as (specimen, group), of the specimens that have one in every group."""
    specimens, row = np.unique(members["specimen"], return_inverse=True)
    values = np.full((len(specimens), len(groups)), np.nan)
    for column, group in enumerate(groups):
        values[row[members[by] == group], column] = members[name][members[by] == group]
    return np.asarray(values[np.isfinite(values).all(axis=1)])


def mean_interval(values: Array) -> tuple[float, float]:
    """The 95 % interval of the mean: mean ± t(0.975, n − 1) × s / √n. NaN for a single value."""
    if len(values) < 2:
        return np.nan, np.nan
    half = special.stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
    return float(values.mean() - half), float(values.mean() + half)


def between_specimens(groups: Sequence[Array]) -> Outcome:
    """Welch's analysis of variance, which for two groups is his t-test. Each group must scatter.

    With weights w = n / s², k groups and Λ = Σ (1 − w/Σw)² / (n − 1) / (k² − 1):
    F = Σ w (mean − weighted mean)² / (k − 1) / (1 + 2 (k − 2) Λ), on k − 1 and 1 / 3Λ degrees of
    freedom. ω² = (SS_groups − (k − 1) MS_error) / (SS_total + MS_error).
    """
    k, n = len(groups), np.array([len(group) for group in groups])
    means = np.array([group.mean() for group in groups])
    variances = np.array([group.var(ddof=1) for group in groups])
    between, within = n @ (means - n @ means / n.sum()) ** 2, (n - 1) @ variances
    error = within / (n.sum() - k)
    effect = max(0.0, (between - (k - 1) * error) / (between + within + error))
    weights = n / variances
    spread = np.sum((1 - weights / weights.sum()) ** 2 / (n - 1)) / (k**2 - 1)
    f = weights @ (means - weights @ means / weights.sum()) ** 2 / (k - 1)
    p_value = special.fdtrc(k - 1, 1 / (3 * spread), f / (1 + 2 * (k - 2) * spread))
    return Outcome("Welch's t-test" if k == 2 else "Welch's ANOVA", effect, p_value)


def within_specimens(values: Array) -> Outcome | None:
    """Repeated-measures analysis of variance of (specimen, group) values; for two, a paired t-test.

    F = MS_groups / MS_error, with both degrees of freedom scaled by Greenhouse and Geisser's
    ε = (tr C)² / ((k − 1) tr C²), C being the covariance of the residuals.
    ω² = (SS_groups − (k − 1) MS_error) / (SS_total + MS_specimens).
    """
    (n, k), centred = values.shape, values - values.mean()
    of_groups, of_specimens = centred.mean(axis=0), centred.mean(axis=1, keepdims=True)
    residuals = centred - of_groups - of_specimens
    if np.abs(residuals).max() <= _ROUNDING * np.abs(values).max():
        return None
    between, error = n * np.sum(of_groups**2), np.sum(residuals**2) / ((n - 1) * (k - 1))
    covariance = residuals.T @ residuals
    freedom = np.trace(covariance) ** 2 / np.sum(covariance**2)  # ε (k − 1)
    total = np.sum(centred**2) + k * np.sum(of_specimens**2) / (n - 1)
    return Outcome(
        "paired t-test" if k == 2 else "repeated-measures ANOVA",
        max(0.0, (between - (k - 1) * error) / total),
        special.fdtrc(freedom, freedom * (n - 1), between / (k - 1) / error),
    )


def holm(p_values: Array) -> Array:
    """Holm's correction for m tests: the i-th smallest p times (m − i + 1), kept in order.

    NaN stands for a test that was not made.
    """
    order = np.argsort(p_values)[: np.count_nonzero(np.isfinite(p_values))]
    corrected = np.full(len(p_values), np.nan)
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.asarray(np.minimum(corrected, 1))
