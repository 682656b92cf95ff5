import numpy as np
import pytest
from scipy import stats

from aecli.analysis.comparisons import between_specimens, compare_groups, holm, within_specimens
from aecli.records.tables import take

RNG = np.random.default_rng(0)
GROUPS = [RNG.normal(0, 1, 4), RNG.normal(2, 3, 6), RNG.normal(1, 0.5, 3)]


def test_two_groups_get_the_t_tests_of_scipy():
    one, other = GROUPS[0], GROUPS[1][:4]
    welch = stats.ttest_ind(one, other, equal_var=False).pvalue
    assert between_specimens([one, other]).p_value == pytest.approx(welch)
    paired = stats.ttest_rel(one, other).pvalue
    assert within_specimens(np.column_stack([one, other])).p_value == pytest.approx(paired)


def test_three_groups_get_welchs_anova_and_omega_squared():
    outcome = between_specimens(GROUPS)
    assert outcome.p_value == pytest.approx(stats.f_oneway(*GROUPS, equal_var=False).pvalue)
    spread = [group + 5 * place for place, group in enumerate(GROUPS)]
    gain = 2 * (stats.f_oneway(*spread).statistic - 1)
    assert between_specimens(spread).effect_size == pytest.approx(gain / (gain + 13))


def test_groups_that_do_not_differ_are_found_to_in_at_most_1_of_20_studies():
    rng = np.random.default_rng(1)
    between = [between_specimens(list(rng.normal(0, [[1], [1], [4]], (3, 3)))) for _ in range(999)]
    within = [within_specimens(rng.normal(rng.normal(0, 9, (5, 1)), [1, 1, 4])) for _ in range(999)]
    for outcomes in (between, within):
        assert 0.02 < np.mean([each.p_value < 0.05 for each in outcomes]) < 0.075


def test_values_with_no_scatter_get_no_test():
    assert within_specimens(np.arange(6.0).reshape(3, 2)) is None


def test_a_group_with_no_scatter_borrows_no_variance():
    def compared(**groups):
        members = {"x": np.concatenate([*groups.values()], dtype=float)}
        members["rock"] = np.repeat([*groups], [*map(len, groups.values())])
        members["specimen"] = np.arange(len(members["x"]))
        return take(compare_groups(members, "rock", [*groups], ["x"], {}), 0)

    saturated, other = [99] * 10, [99, 90, 93]
    row = compared(a=saturated, b=other)
    assert np.isnan(row["p_value"]) and row["note"] == "no scatter within a"
    row = compared(a=saturated, b=other, c=[80, 85, 83])
    welch = stats.ttest_ind(other, [80, 85, 83], equal_var=False).pvalue
    assert (row["p_value"], row["note"]) == (pytest.approx(welch), "without a (no scatter)")


def test_holm_counts_only_the_tests_that_were_made():
    corrected = holm(np.array([0.04, np.nan, 0.01, 0.03, 0.5]))
    np.testing.assert_allclose(corrected, [0.09, np.nan, 0.04, 0.09, 0.5])
