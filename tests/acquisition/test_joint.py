import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bnn_jax import acquisition
from tests.acquisition.cases import A, B, C, joint_entropy, joint_information, logits_of, probabilities, random_logits

KEY = jax.random.key(0)


def test_batch_bald_passes_over_a_duplicate():
    rows, gains = acquisition.batch_bald_gains(KEY, logits_of(A, A, B), 3)
    assert rows[0] in (0, 1) and rows[1] == 2
    assert_allclose(np.cumsum(gains), [0.693147, 1.061211, 1.061211], rtol=1e-5)
    _, gains = acquisition.batch_bald_gains(KEY, logits_of(A, A, B), 3, available=np.array([1, 1, 0], bool))
    assert_allclose(gains[:2].sum(), 0.693147, rtol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_batch_bald_equals_greedy_enumeration(seed):
    logits = random_logits(7, 9, 3, seed)
    p, batch = probabilities(logits), []
    for _ in range(5):
        batch.append(max(set(range(9)) - set(batch), key=lambda row: joint_information(p, [*batch, row])))
    rows, gains = acquisition.batch_bald_gains(KEY, logits, 5, combinations=81)
    assert rows.tolist() == batch
    assert_allclose(np.cumsum(gains), [joint_information(p, batch[: i + 1]) for i in range(5)], rtol=1e-5)


def test_sampled_combinations_estimate_the_same_information():
    logits = random_logits(30, 12, 4, spread=0.8)
    rows, gains = acquisition.batch_bald_gains(KEY, logits, 8, combinations=1000)  # sampled from the sixth pick
    p = probabilities(logits)
    exact = np.diff([joint_information(p, rows[:size].tolist()) for size in (5, 6, 7)])
    assert_allclose(gains[5:7], exact, rtol=0.06)


def test_a_long_batch_neither_underflows_nor_drops_its_first_pick():
    logits = random_logits(20, 150, 10, spread=3)
    rows, gains = acquisition.batch_bald_gains(KEY, logits, 100, combinations=200)
    assert rows[0] == np.argmax(acquisition.bald(logits))
    assert len(set(rows.tolist())) == 100
    assert gains.sum() == pytest.approx(np.log(20), rel=0.05)


def test_identical_draws_gain_nothing():
    _, gains = acquisition.batch_bald_gains(KEY, np.repeat(random_logits(1, 9, 3), 7, axis=0), 5, combinations=81)
    assert_array_equal(gains, 0)


def test_epig_counts_only_what_the_target_shares():
    assert_allclose(acquisition.epig(logits_of(A, B, C), logits_of(A)), [0.693147, 0, 0], rtol=1e-5, atol=1e-7)


def test_epig_equals_enumeration():
    logits = random_logits(7, 9, 3)
    p = probabilities(logits)

    def information(row, target):
        return joint_entropy(p, [row]) + joint_entropy(p, [target]) - joint_entropy(p, [row, target])

    expected = [np.mean([information(row, target) for target in (6, 7, 8)]) for row in range(6)]
    assert_allclose(acquisition.epig(logits[:, :6], logits[:, 6:]), expected, rtol=2e-5)


def test_epig_leaves_out_a_spoilt_target_and_spoils_only_a_spoilt_row():
    logits = random_logits(7, 9, 3)
    expected = np.array(acquisition.epig(logits[:, :6], logits[:, 6:8]))
    logits[0, 8, 0] = logits[0, 2, 0] = expected[2] = np.nan
    assert_allclose(acquisition.epig(logits[:, :6], logits[:, 6:]), expected, rtol=1e-5)


def test_rescoring_only_the_hopeful_rows_misses_none():
    logits = random_logits(7, 400, 3) * np.linspace(0.1, 1, 400, dtype=np.float32)[:, None]
    p, batch = probabilities(logits), []
    for _ in range(3):
        batch.append(max(set(range(400)) - set(batch), key=lambda row: joint_information(p, [*batch, row])))
    # Two hundred copies of the best row fill the first pass with bounds that turn out too high.
    copies = np.repeat(logits[:, batch[:1]], 200, axis=1)
    rows = acquisition.batch_bald(KEY, np.concatenate([logits, copies], axis=1), 3, combinations=81).tolist()
    assert rows[0] in (batch[0], *range(400, 600)) and rows[1:] == batch[1:]
