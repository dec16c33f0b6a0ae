"""Comparing a posterior's draws with a Gaussian, in that Gaussian's own standard deviations."""

import numpy as np

from tests.linear_regression import weights_of

DRAWS = 2_000


def assert_gaussian(posterior, mean, precision, tolerance):
    standard = (weights_of(posterior) - mean) @ np.linalg.cholesky(precision)
    np.testing.assert_allclose(standard.mean(0), 0, atol=tolerance)
    np.testing.assert_allclose(np.cov(standard.T), np.eye(3), atol=tolerance)
