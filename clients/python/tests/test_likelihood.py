"""`Likelihood` in the hands of an optimiser and of a sampler."""

import emcee
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import motes
from support import MODEL, Y, log_likelihood, posterior_of_phi

LINE = """
param b[2, 2], sd
state x
obs y
initial { x = 0 }
transition { x = b[0, 0] + b[1, 0] * t }
observation { y ~ normal(x, sd) }
"""


def test_the_shape_of_the_vectors_gives_that_of_the_values():
    likelihood = motes.Likelihood(MODEL, Y, ["noise", "phi"], particles=100_000, seed=1)
    grid = np.stack(np.meshgrid([0.6, 0.9, 1.2], [0.1, 0.7]), axis=-1)
    values = likelihood(grid)
    assert_allclose(values, [[log_likelihood(phi, noise) for noise, phi in row] for row in grid], atol=0.1)
    assert_array_equal(likelihood(grid[1, ::-1]), values[1, ::-1])
    assert type(likelihood([0.9, 0.7])) is float
    assert likelihood([0.9, 0.7]) == values[1, 1]
    assert likelihood(np.empty((0, 2))).shape == (0,)
    with pytest.raises(motes.JobError, match=r"noise, phi, but the shape is \(2, 3\)"):
        likelihood(np.ones((2, 3)))


def test_with_no_seed_every_value_is_new():
    likelihood = motes.Likelihood(MODEL, Y, particles=100)
    assert len({*likelihood([[0.8, 0.6]] * 2), *likelihood([[0.8, 0.6]] * 2)}) == 4


def test_a_vector_that_fails_is_minus_infinity():
    likelihood = motes.Likelihood(MODEL, Y)
    assert likelihood([0.5, -1]) == -np.inf
    assert "line 8" in likelihood.last.failures[0]["message"]
    with pytest.raises(motes.JobError, match="`phi`"):
        likelihood([np.nan, 1])


def test_names_that_make_no_vector_are_refused():
    with pytest.raises(motes.JobError, match="different parameters"):
        motes.Likelihood(MODEL, Y, ["phi", "phi"])
    with pytest.raises(motes.JobError, match="did you mean `phi`"):
        motes.Likelihood(MODEL, Y, ["phy", "noise"])([0, 1])


def test_scipy_finds_the_least_squares_line_by_finite_differences():
    likelihood = motes.Likelihood(LINE, Y, params={"sd": 1, "b[0, 1]": 0, "b[1,1]": 0}, seed=1)
    assert likelihood.names == ("b[0,0]", "b[1,0]")
    found = optimize.minimize(lambda vector: -likelihood(vector), [0, 0], options={"eps": 1e-5, "gtol": 1e-3})
    line = stats.linregress(np.arange(1, 13)[~np.isnan(Y)], Y[~np.isnan(Y)])
    assert_allclose(found.x, [line.intercept, line.slope], atol=2e-3)


def test_emcee_finds_the_posterior():
    likelihood = motes.Likelihood(MODEL, Y, params={"noise": 0.6}, particles=500, seed=1, common_random_numbers=False)
    sampler = emcee.EnsembleSampler(
        32, 1, lambda phi: likelihood(phi) + stats.uniform(-1, 2).logpdf(phi[:, 0]), vectorize=True
    )
    start = np.linspace(0, 0.9, 32)[:, None]
    sampler.run_mcmc(emcee.State(start, random_state=np.random.RandomState(1).get_state()), 400)
    draws = sampler.get_chain(discard=50)
    assert (draws.mean(), draws.std()) == pytest.approx(posterior_of_phi(), abs=0.06)
