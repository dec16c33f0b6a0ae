import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import entr

from bnn_jax import acquisition
from tests.acquisition.cases import A, B, bald64, logits_of, probabilities, random_logits

SCORES = ["entropy", "bald", "margin", "variation_ratio", "mean_std"]


def test_probabilities_of_zero_give_finite_scores():
    logits = logits_of([[1, 0], [0, 1]], [[1, 0], [1, 0]])
    assert_allclose(acquisition.bald(logits), [0.693147, 0], rtol=1e-5)
    assert_allclose(acquisition.entropy(logits), [0.693147, 0], rtol=1e-5, atol=1e-7)


def test_entropy_survives_underflow_and_masked_classes():
    logits = np.array([[[0, -200, -np.inf], [-np.inf, 0, 0]]], np.float32)
    assert_allclose(acquisition.entropy(logits), [0, 0.693147], rtol=1e-5, atol=1e-30)


def test_known_values():
    logits = logits_of([[0.5, 0.5]], [[0.9, 0.1]], [[0.99, 0.01]])
    assert_allclose(acquisition.entropy(logits), [0.693147, 0.325083, 0.056002], rtol=2e-5)
    assert_allclose(acquisition.bald(logits_of(A, A, B)), [0.693147, 0.693147, 0.368064], rtol=1e-5)


@pytest.mark.parametrize("name", ["bald", "mean_std"])
def test_identical_draws_score_exactly_zero(name):
    assert_array_equal(getattr(acquisition, name)(np.repeat(random_logits(1, 300, 10), 100, axis=0)), 0)


def test_bald_ranks_nearly_identical_draws_as_float64_does():
    logits = random_logits(100, 300, 10, spread=1e-4)
    scores, exact = np.asarray(acquisition.bald(logits)), bald64(logits)
    assert scores.min() > 0
    assert_allclose(scores, exact, rtol=2e-3)
    assert set(np.argsort(-scores)[:10]) == set(np.argsort(-exact)[:10])


@pytest.mark.parametrize("spread", [0.05, 0.2, 5])
def test_scores_match_float64_across_slices(spread):
    logits = random_logits(100, 300, 10, spread=spread)  # 300 rows are not a whole number of slices
    p = probabilities(logits)
    ordered = np.sort(p.mean(0))
    expected = {
        "entropy": entr(p.mean(0)).sum(-1),
        "bald": bald64(logits),
        "margin": 1 - (ordered[:, -1] - ordered[:, -2]),
        "variation_ratio": 1 - ordered[:, -1],
        "mean_std": p.std(0).mean(-1),
    }
    for name in SCORES:
        assert_allclose(getattr(acquisition, name)(logits), expected[name], rtol=2e-5, err_msg=name)


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_nan_spoils_its_own_row_only(name, poison):
    logits = random_logits(100, 300, 10)
    clean = np.array(getattr(acquisition, name)(logits))
    logits[3, 7, 2], clean[7] = poison, np.nan
    assert_array_equal(getattr(acquisition, name)(logits), clean)


@given(arrays(np.float32, (4, 3, 5), elements=st.floats(-300, 300, width=32, allow_subnormal=False)))
def test_the_entropy_split_adds_up_and_is_bounded(logits):
    aleatoric, epistemic = map(np.asarray, acquisition.entropy_split(logits))
    assert (epistemic >= 0).all() and (epistemic <= np.log(4) + 1e-5).all()
    assert_allclose(aleatoric + epistemic, acquisition.entropy(logits), atol=1e-5)


def test_the_variance_split_is_the_diagonal_of_the_label_covariance():
    logits = random_logits(6, 5, 3)
    p = probabilities(logits)
    aleatoric, epistemic = acquisition.variance_split(logits)
    assert_allclose(epistemic, p.var(0).mean(-1), rtol=1e-5)
    assert_allclose(aleatoric + epistemic, (p.mean(0) * (1 - p.mean(0))).mean(-1), rtol=1e-5)


def test_the_regression_split():
    outputs = np.array([[[1.0, np.log(1)]], [[5.0, np.log(3)]]])
    assert_allclose(acquisition.regression_split(outputs), [[5], [4]], rtol=1e-6)


def test_half_precision_is_scored_in_single():
    logits = random_logits(6, 5, 3).astype(np.float16)
    assert_allclose(acquisition.bald(logits), bald64(logits), rtol=1e-5)
