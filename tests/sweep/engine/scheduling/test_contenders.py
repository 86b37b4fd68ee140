"""The rule that says which settings may still be the best, on simulations with known truth."""

import numpy as np
import pytest
from scipy import stats

from somsweep.engine import contenders


def beaten(values):
    return contenders.Scores.of(values[None]).ruled_out()


def race(groups, tolerance=0):
    return contenders.Standings.replayed(groups, tolerance)


def test_two_settings_are_compared_by_a_paired_t_test():
    values = np.random.default_rng(0).normal(size=(2, 6))
    found = contenders.gaps_to(0, values, 0.05)
    interval = stats.ttest_rel(*values, alternative="greater").confidence_interval()
    assert (found.mean - found.margin)[1] == pytest.approx(interval.low)


@pytest.mark.parametrize("noise", ["normal", "unequal", "hit or miss", "failing at random"])
def test_the_truly_best_is_seldom_beaten_even_if_all_are_as_good(noise):
    rng = np.random.default_rng(0)
    runs = rng.normal(size=(150, 12, 5))
    if noise == "unequal":
        runs *= np.exp(rng.normal(0, 0.5, (150, 12, 1)))
    elif noise == "hit or miss":
        runs = 1.0 * (runs > 0.5)
    elif noise == "failing at random":
        runs[rng.random(runs.shape) < 0.1] = np.inf
    assert np.mean([beaten(values) for values in runs]) < 0.06


def test_few_are_tied_where_few_are_close():
    rng = np.random.default_rng(0)
    runs = np.linspace(0, -5, 24)[:, None] + rng.normal(size=(100, 24, 10))
    out = np.array([beaten(values) for values in runs])
    assert out[:, 0].mean() <= 0.05
    assert (~out).sum(axis=1).mean() < 5.5


def test_neither_a_shared_seed_effect_nor_a_diverged_setting_hides_a_gap():
    rng = np.random.default_rng(0)
    values = np.array([[8], [0], [0], [0], [0]]) + rng.normal(size=(5, 4)) + [0, 100, -50, 30]
    values[-1] = [-1e6, -3e6, -2e6, -2.5e6]
    assert beaten(values).tolist() == [False, True, True, True, True]


@pytest.mark.parametrize(("failures", "order"), [(1, [0, 1, 2]), (7, [1, 0, 2]), (11, [1, 2, 0])])
def test_failures_cost_in_proportion_to_their_number(failures, order):
    values = np.array([[1.0], [0.5], [0]]) + np.random.default_rng(0).normal(0, 0.01, (3, 100))
    values[0, :failures] = np.inf
    assert contenders.Scores.of(values[None]).ranking().tolist() == order


def test_a_failure_does_not_hide_that_a_setting_is_poor():
    values = np.array([[1.0], [0.9], [0]]) + np.random.default_rng(0).normal(0, 0.01, (3, 6))
    values[1, 0] = np.inf
    assert beaten(values).tolist() == [False, True, True]


@pytest.mark.parametrize("huge", [[500], [1e30], [1e4, 1e9, 1e200], 10.0 ** np.arange(3, 13)])
def test_a_loss_that_blows_up_to_finite_values_is_not_tied(huge):
    losses = np.array([[0.2], [0.3], [0.1]]) + np.random.default_rng(0).normal(0, 0.01, (3, 10))
    losses[2, -len(huge) :] = huge
    assert beaten(-losses).tolist() == [False, True, True]
    assert race(-losses[None]).left.tolist() == [True, False, False]


def test_a_miss_is_no_blow_up_however_small_the_loss_of_a_hit():
    losses = np.full((2, 5), 1e-12)
    losses[1, 0] = 1
    assert not beaten(-losses).any()


def test_the_best_stable_setting_is_kept_where_unstable_ones_have_not_failed_yet():
    rng = np.random.default_rng(0)
    means = np.append([1, 0.7, 0.3, 0], np.linspace(-0.5, -4, 20))[:, None]
    runs = means + rng.normal(size=(400, 24, 3))
    runs[:, :3][rng.random((400, 3, 3)) < 0.3] = np.inf
    assert np.mean([beaten(values)[3] for values in runs]) <= 0.05


def test_a_seed_at_which_all_fail_counts_against_none():
    values = np.array([[np.inf, 1, 1.1, 0.9], [np.inf, 0, 0.2, -0.1]])
    assert not contenders.Scores.of(values[None]).costs.any()
    assert beaten(values).tolist() == [False, True]


def test_a_race_keeps_the_best_on_a_third_of_the_cells():
    rng = np.random.default_rng(0)
    means = np.append([0, -0.5, -0.5], np.full(21, -3))[:, None]
    races = [race(means + rng.normal(size=(1, 24, 30))) for _ in range(60)]
    assert np.mean([standings.left[0] for standings in races]) >= 0.95
    assert np.mean([standings.repeats for standings in races]) < 10


@pytest.mark.parametrize("failing", [0, 0.1])
def test_a_race_never_looks_at_what_it_has_dropped(failing):
    rng = np.random.default_rng(0)
    groups = rng.normal(size=(3, 10, 20)) - np.arange(10)[:, None] / 2
    groups[rng.random(groups.shape) < failing] = np.inf
    repeats = race(groups).repeats
    unseen = np.arange(20) >= repeats[:, None]
    assert unseen.any()
    assert (race(np.where(unseen, np.nan, groups)).repeats == repeats).all()


@pytest.mark.parametrize("first_failure", [3, 9, 17])
def test_a_setting_returns_if_the_one_that_beat_it_begins_to_fail(first_failure):
    values = np.array([[1.0], [0.5], [0]]) + np.random.default_rng(0).normal(0, 0.01, (3, 20))
    values[0, first_failure:] = np.inf
    standings = race(values[None])
    assert standings.left[1:].tolist() == [True, False]
    assert standings.repeats[1] == 20


def test_losing_a_run_on_a_hard_dataset_is_no_gain():
    groups = np.array([[[9.0, 9, 9], [9, 9, 9]], [[1, np.nan, 1], [np.nan] * 3]])
    np.testing.assert_allclose(contenders.average(groups), [[5, 5, 5], [np.nan] * 3])
