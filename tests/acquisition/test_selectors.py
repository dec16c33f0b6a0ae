import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from bnn_jax import acquisition
from tests.acquisition.cases import probabilities, random_logits

KEY = jax.random.key(0)


def over_keys(select, count):
    return np.asarray(jax.vmap(select)(jax.random.split(KEY, count)))


def test_top_k_puts_the_best_first_and_nan_last():
    assert acquisition.top_k(KEY, np.array([0.3, np.nan, 0.7, -np.inf, 0.5]), 5).tolist() == [2, 4, 0, 3, 1]


def test_top_k_takes_only_available_rows():
    scores, available = np.array([0.3, np.nan, 0.7, -np.inf, 0.5]), np.array([1, 1, 0, 0, 1], bool)
    assert acquisition.top_k(KEY, scores, 5, available=available).tolist() == [4, 0, 1, -1, -1]


def test_ties_are_broken_evenly_by_the_key():
    picks = over_keys(lambda key: acquisition.top_k(key, np.zeros(4), 1), 2000)
    assert np.abs(np.bincount(picks[:, 0]) / 2000 - 0.25).max() < 0.04


def test_more_rows_than_there_are_is_refused():
    with pytest.raises(ValueError, match="k=5 distinct rows out of 4"):
        acquisition.top_k(KEY, np.zeros(4), 5)


def test_power_sampling_is_proportional_to_the_score():
    picks = over_keys(lambda key: acquisition.power_sample(key, np.array([1.0, 3.0]), 1), 4000)
    assert picks.mean() == pytest.approx(0.75, abs=0.025)


def test_power_sampling_prefers_any_positive_score():
    picks = over_keys(lambda key: acquisition.power_sample(key, np.array([0, -1e-9, 0.5]), 2), 50)
    assert (picks[:, 0] == 2).all() and set(picks[:, 1]) == {0, 1}


LOGITS, FEATURES = np.repeat(random_logits(4, 2, 3), 5, axis=1), np.repeat(np.eye(2), 5, axis=0)
SELECTORS = {
    "top_k": lambda key, z, f, **mask: acquisition.top_k(key, acquisition.bald(z), 6, **mask),
    "power_bald": lambda key, z, f, **mask: acquisition.power_bald(key, z, 6, **mask),
    "batch_bald": lambda key, z, f, **mask: acquisition.batch_bald(key, z, 6, combinations=30, **mask),
    "coreset": lambda key, z, f, **mask: acquisition.coreset(key, f, np.zeros(10, bool), 6, **mask),
    "badge": lambda key, z, f, **mask: acquisition.badge(key, z, f, 6, **mask),
}


@pytest.mark.parametrize("name", SELECTORS)
def test_a_batch_is_distinct_and_available_and_avoids_nan(name):
    def batches(logits, features, available):
        return over_keys(lambda key: SELECTORS[name](key, logits, features, available=available), 50)

    assert all(len(set(batch)) == 6 for batch in batches(LOGITS, FEATURES, np.ones(10, bool)))
    logits, features = LOGITS.copy(), FEATURES.copy()
    logits[0, 3, 0] = features[3, 0] = np.nan
    for batch in batches(logits, features, np.arange(10) % 2 == 1):
        assert set(batch[:4]) == {1, 5, 7, 9} and batch[4:].tolist() == [3, -1]


def test_coreset_is_greedy_k_centres():
    features, centres = np.random.default_rng(0).normal(size=(30, 4)), [4, 17]
    batch = acquisition.coreset(KEY, features, np.isin(np.arange(30), centres), 5)
    for _ in range(5):
        centres.append(cdist(features, features[centres]).min(1).argmax())
    assert batch.tolist() == centres[2:]


def test_badge_seeds_k_means_on_explicit_gradients():
    logits, features = random_logits(3, 5, 3), np.random.default_rng(1).normal(size=(5, 4))
    p = probabilities(logits).mean(0)
    gradients = np.einsum("nc,nf->ncf", p - np.eye(3)[p.argmax(1)], features).reshape(5, -1)
    first = np.linalg.norm(gradients, axis=1).argmax()
    distances = np.square(gradients - gradients[first]).sum(1)
    picks = over_keys(lambda key: acquisition.badge(key, logits, features, 2), 4000)
    assert (picks[:, 0] == first).all()
    assert np.bincount(picks[:, 1], minlength=5) / 4000 == pytest.approx(distances / distances.sum(), abs=0.025)
