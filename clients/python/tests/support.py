"""A linear model, whose exact answers come from conditioning one multivariate normal."""

import time
from pathlib import Path

import numpy as np
import urllib3
from scipy import stats

ROOT = Path(__file__).parents[3]
TOKEN = "a-token-for-these-tests"

MODEL = """
param phi ~ uniform(-1, 1)
param noise ~ lognormal(0, 0.5)
state x
obs y
initial     { x ~ normal(0, 1) }
transition  { x ~ normal(phi * x, 0.5) }
observation { y ~ normal(x, noise) }
"""
PARAMS = {"phi": 0.8, "noise": 0.6}
Y = np.array([0.9, 1.4, np.nan, 0.2, -0.7, -1.6, -0.9, 0.3, 1.1, 1.9, 0.8, 1.2])
SEEN = ~np.isnan(Y)
ENDLESS = {"method": "pmmh", "particles": 100_000, "draws": 1_000_000, "backend": "cpu"}


def covariance(phi: float, rows: int) -> np.ndarray:
    """Of the states, as sums of the initial state and the shocks so far."""
    lags = np.arange(1, rows + 1)[:, None] - np.arange(rows + 1)
    weights = np.where(lags >= 0, phi ** np.abs(lags), 0) * np.r_[1, np.full(rows, 0.5)]
    return weights @ weights.T


def log_likelihood(phi: float, noise: float) -> float:
    joint = covariance(phi, len(Y)) + noise**2 * np.eye(len(Y))
    return stats.multivariate_normal(cov=joint[SEEN][:, SEEN]).logpdf(Y[SEEN])


def states(known: int, rows: int = len(Y), phi: float = 0.8) -> tuple[np.ndarray, np.ndarray]:
    """The means and sds of the states at all `rows`, given the first `known` rows of the data."""
    prior, seen = covariance(phi, rows), np.flatnonzero(SEEN[:known])
    gain = prior[:, seen] @ np.linalg.inv(prior[seen][:, seen] + 0.6**2 * np.eye(len(seen)))
    return gain @ Y[seen], np.sqrt(np.diag(prior - gain @ prior[seen]))


def posterior_of_phi() -> tuple[float, float]:
    """Its mean and sd when the noise is known, by quadrature."""
    grid = np.linspace(-0.995, 0.995, 200)
    weights = np.exp([log_likelihood(phi, 0.6) for phi in grid])
    mean = np.average(grid, weights=weights)
    return mean, np.sqrt(np.average((grid - mean) ** 2, weights=weights))


def jobs(url: str, token: str = TOKEN) -> list[dict]:
    return urllib3.request("GET", f"{url}/v1/jobs", headers={"Authorization": f"Bearer {token}"}).json()["jobs"]


def eventually(look):
    deadline = time.monotonic() + 60
    while not (found := look()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return found
