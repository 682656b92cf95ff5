import numpy as np

from aecli.stages.labels import Labelling


def test_no_load_is_made_up_in_a_gap_of_the_curve():
    time_s = np.r_[np.arange(0, 10, 0.01), np.arange(60, 70, 0.01)]
    labelling = Labelling("s", curve={"time_s": time_s, "load_n": 2 * time_s})
    found = labelling.load_at("load_n", np.array([5.005, 30, 65.005, 80]))
    np.testing.assert_allclose(found, [10.01, np.nan, 130.01, np.nan])
