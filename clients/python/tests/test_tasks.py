"""Each task gives the exact answer, in arrays."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import motes
from support import MODEL, PARAMS, Y, covariance, log_likelihood, posterior_of_phi, states


def test_filter():
    result = motes.filter(MODEL, Y, params=PARAMS, particles=200_000, quantiles=[0.9], seed=1)
    mean, sd = np.array([[moment[row] for moment in states(row + 1)] for row in range(len(Y))]).T
    assert result.log_likelihood == pytest.approx(log_likelihood(**PARAMS), abs=0.05)
    assert result.filtered["x"]["mean"].dtype == np.float64
    assert_allclose(result.filtered["x"]["mean"], mean, atol=0.02)
    assert_allclose(result["filtered"]["x"]["quantiles"]["0.9"], stats.norm.ppf(0.9, mean, sd), atol=0.03)
    assert_array_equal(result.time, np.arange(1, 13))


def test_likelihood_of_a_batch_with_a_vector_that_fails():
    batch = {"phi": np.array([0.2, 0.9, 0.5]), "noise": [1, 0.5, -1]}
    with pytest.warns(motes.MotesWarning, match="1 of"):
        result = motes.likelihood(MODEL, Y, batch=batch, particles=100_000, replicates=2, seed=1)
    assert_allclose(result.log_likelihood, [log_likelihood(0.2, 1), log_likelihood(0.9, 0.5), -np.inf], atol=0.08)
    assert_array_equal(np.isnan(result.log_likelihood_se), [False, False, True])
    assert [failure["index"] for failure in result.failures] == [2]
    assert_array_equal(result.to_pandas()["log_likelihood"], result.log_likelihood)


def test_a_fit_and_its_draws_in_a_filter():
    fit = motes.fit(MODEL, Y, params={"noise": 0.6}, seed=1)
    mean, sd = posterior_of_phi()
    assert fit.converged
    assert (fit.draws["phi"].mean(), fit.posterior["phi"]["sd"]) == pytest.approx((mean, sd), abs=0.03)
    pooled = [
        motes.filter(MODEL, Y, params={"noise": 0.6}, parameter_draws=draws, particles=256, seed=2)
        for draws in (fit, fit.draws, fit.to_pandas())
    ]
    assert pooled[0] == pooled[1] == pooled[2]
    last = np.mean([states(len(Y), phi=phi)[0][-1] for phi in fit.draws["phi"]])
    assert pooled[0].filtered["x"]["mean"][-1] == pytest.approx(last, abs=0.02)


def test_smooth():
    mean, sd = states(len(Y))
    exact = motes.smooth(MODEL, Y, params=PARAMS, method="rts").to_pandas()
    assert_allclose(exact[["x_mean", "x_sd"]].T, [mean, sd], atol=1e-5)
    drawn = motes.smooth(MODEL, Y, params=PARAMS, paths=1000, seed=1)
    assert drawn.paths["x"].shape == (1000, len(Y))
    assert_allclose(drawn.to_pandas("paths")["x"].groupby("time").mean(), mean, atol=0.08)


def test_forecast():
    days = {"time": np.datetime64("2024-01-01") + np.arange(len(Y)), "y": Y}
    table = motes.forecast(MODEL, days, params=PARAMS, horizon=3, particles=200_000, seed=1).to_pandas()
    mean, sd = (moment[-3:] for moment in states(len(Y), len(Y) + 3))
    assert list(table.index.day) == [13, 14, 15]
    assert_allclose(table[["x_mean", "x_sd", "y_sd"]].T, [mean, sd, np.hypot(sd, 0.6)], atol=0.02)


def test_an_estimate_stands_for_draws():
    fit = motes.fit(MODEL + "output square = phi^2", Y, params={"noise": 0.6}, method="if2", seed=1)
    best = max(log_likelihood(phi, 0.6) for phi in np.linspace(0, 0.99, 100))
    there = motes.likelihood(MODEL, Y, params={"noise": 0.6}, batch=fit, method="kalman").log_likelihood
    assert there == pytest.approx([log_likelihood(fit.estimate["phi"], 0.6)], abs=1e-4)
    assert there[0] > best - 0.2
    assert fit.to_pandas().loc[0, "square"] == pytest.approx(fit.estimate["phi"] ** 2)
    assert_array_equal(fit.to_pandas("traces").loc[1, "phi"], fit.traces["phi"][1])


def test_simulate_needs_no_data():
    result = motes.simulate(MODEL, params=PARAMS, steps=4, paths=20_000, seed=1)
    assert_allclose(np.cov(result.simulated["x"].T), covariance(0.8, 4), atol=0.04)
    assert result.to_pandas().loc[(7, 3.0), "y"] == result.simulated["y"][7, 2]


def test_a_filter_resumes_a_result():
    whole = motes.filter(MODEL, Y, params=PARAMS, seed=1)
    first = motes.filter(MODEL, Y[:5], params=PARAMS, seed=1, checkpoint=True)
    rest = motes.filter(MODEL, Y[5:], resume=first)
    assert rest.log_likelihood == whole.log_likelihood
    assert_array_equal(rest.filtered["x"]["mean"], whole.filtered["x"]["mean"][5:])
    with pytest.raises(motes.JobError, match="checkpoint=True"):
        motes.filter(MODEL, Y, resume=whole)


def test_a_result_is_pickled_and_names_what_it_has():
    result = motes.filter(MODEL, Y, params=PARAMS, seed=1)
    assert pickle.loads(pickle.dumps(result)) == result
    assert result != motes.filter(MODEL, Y, params=PARAMS, seed=2)
    assert repr(result).startswith("<motes.Result of filter: log_likelihood=-1")
    with pytest.raises(AttributeError, match=r"no `posterior`; it has .*filtered"):
        _ = result.posterior


def test_an_impossible_observation_is_minus_infinity_with_a_warning():
    model = MODEL.replace("normal(x, noise)", "uniform(x - noise, x + noise)")
    with pytest.warns(motes.MotesWarning) as caught:
        result = motes.filter(model, [0, 1000], params=PARAMS)
    assert result.log_likelihood == -np.inf
    assert [str(warning.message) for warning in caught] == result.warnings
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("change", "kind", "code", "cause"),
    [
        ({"model": MODEL.replace("phi * x", "phy * x")}, motes.ModelError, "invalid_model", "phy"),
        ({"data": {"z": [1]}}, motes.DataError, "invalid_data", "`y`"),
        ({"particle": 10}, motes.JobError, "invalid_job", "did you mean `particles`"),
        ({"params": {"phi": np.nan, "noise": 1}}, motes.JobError, "invalid_job", "phi"),
        ({"params": {"phi": 0, "noise": -1}}, motes.Error, "invalid_operation", "line 8"),
        ({"particles": 2**40}, motes.Error, "limit_exceeded", "particles"),
    ],
)
def test_an_error_has_the_message_of_the_server(change, kind, code, cause):
    with pytest.raises(motes.Error, match=cause) as caught:
        motes.filter(**{"model": MODEL, "data": {"y": Y}, "params": PARAMS, **change})
    error = pickle.loads(pickle.dumps(caught.value))
    assert (type(error), error.code, str(error)) == (kind, code, caught.value.message)
