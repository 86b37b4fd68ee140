"""The rule that says which settings may still be the best, on simulations with known truth."""

import numpy as np
import pytest
from scipy import stats

from somsweep.engine import contenders


def test_two_settings_are_compared_by_a_paired_t_test():
    values = np.random.default_rng(0).normal(size=(2, 6))
    found = contenders.gaps(values, rivals=np.array([0]))
    interval = stats.ttest_rel(*values, alternative="greater").confidence_interval()
    assert (found.mean - found.margin)[0, 1] == pytest.approx(interval.low)


@pytest.mark.parametrize("noise", ["normal", "unequal", "hit or miss"])
def test_the_truly_best_is_seldom_beaten_even_if_all_are_as_good(noise):
    rng = np.random.default_rng(0)
    runs = rng.normal(size=(400, 12, 3))
    if noise == "unequal":
        runs *= np.exp(rng.normal(0, 0.7, (400, 12, 1)))
    elif noise == "hit or miss":
        runs = 1.0 * (runs > 0.5)
    assert np.mean([contenders.gaps(values).beaten[0] for values in runs]) < 0.06


def test_neither_a_shared_seed_effect_nor_a_diverged_setting_hides_a_gap():
    rng = np.random.default_rng(0)
    values = np.array([[8], [0], [0], [0], [0]]) + rng.normal(size=(5, 4)) + [0, 100, -50, 30]
    values[-1] = [-1e6, -3e6, -2e6, -2.5e6]
    assert contenders.gaps(values).beaten.tolist() == [False, True, True, True, True]


def test_a_race_keeps_the_best_on_a_third_of_the_cells():
    rng = np.random.default_rng(0)
    means = np.append([0, -0.5, -0.5], np.full(21, -3))[:, None]
    dropped = np.array([contenders.race(means + rng.normal(size=(1, 24, 30))) for _ in range(60)])
    assert np.mean(dropped[:, 0] == 0) >= 0.95
    assert np.where(dropped, dropped, 30).mean() < 10


def test_a_race_never_looks_at_what_it_has_dropped():
    groups = np.random.default_rng(0).normal(size=(3, 10, 20)) - np.arange(10)[:, None] / 2
    dropped = contenders.race(groups)
    unseen = np.arange(20) >= np.where(dropped, dropped, 20)[:, None]
    assert unseen.any()
    assert (contenders.race(np.where(unseen, np.nan, groups)) == dropped).all()


def test_losing_a_run_on_a_hard_dataset_is_no_gain():
    groups = np.array([[[9.0, 9, 9], [9, 9, 9]], [[1, np.nan, 1], [np.nan] * 3]])
    np.testing.assert_allclose(contenders.average(groups), [[5, 5, 5], [np.nan] * 3])
