import numpy as np
import pytest
from scipy import stats

from nextclick.pipeline.evaluation.metrics import Comparison, accuracy, curve


def test_with_one_click_a_session_a_difference_is_that_of_a_paired_t_test():
    first, second = np.random.default_rng(0).integers(4, size=(2, 30), dtype=np.uint16)
    difference = Comparison([first, second], np.arange(30), "recall").difference(0, 1)
    expected = stats.ttest_rel(1.0 * (first > 0), 1.0 * (second > 0)).confidence_interval()
    assert difference.interval() == pytest.approx(tuple(expected))


def test_intervals_hold_the_truth_95_times_in_100_although_a_sessions_clicks_agree():
    random = np.random.default_rng(1)
    held = 0
    for _ in range(600):
        sessions = np.repeat(np.arange(200), random.geometric(0.2, 200))
        ranks = (random.random(200) < 0.3)[sessions].astype(np.uint16)
        low, high = Comparison([ranks], sessions, "recall").mean(0).interval()
        held += low < 0.3 < high
    assert 0.92 < held / 600 < 0.98


def test_equal_models_differ_by_exactly_nothing_and_one_session_gives_no_interval():
    ranks = np.array([1, 0, 3, 0], np.uint16)
    assert Comparison([ranks, ranks], np.array([0, 0, 1, 2]), "mrr").difference(0, 1) == (0, 0)
    assert np.isnan(Comparison([ranks], np.zeros(4, int), "mrr").mean(0).margin)


@pytest.mark.parametrize("metric", ["recall", "mrr", "ndcg"])
def test_a_curve_is_the_metric_over_each_window(metric):
    ranks = np.random.default_rng(2).integers(6, size=50, dtype=np.uint16)
    ends = np.array([1, 7, 30, 50])
    expected = [accuracy(ranks[max(end - 10, 0) : end])[metric] for end in ends]
    assert curve(ranks, metric, ends, 10) == pytest.approx(expected)
