"""A result for pandas, for ArviZ and as plots."""

import html
import io

import arviz
import numpy as np
import pandas as pd
import pytest
import urllib3

import motes
from support import MODEL, PARAMS, TOKEN, Y

REGRESSION = """
param b[2] ~ normal(0, 1)
state x
obs y
initial { x = 0 }
transition { x = b[0] + b[1] * t }
observation { y ~ normal(x, 1) }
"""


@pytest.fixture(scope="module")
def chains():
    return motes.fit(REGRESSION, Y, method="pmmh", chains=4, draws=8000, seed=1)


def test_tables_are_those_of_the_server(service):
    client = motes.connect(service, TOKEN)
    for result in [
        client.filter(MODEL, Y, params=PARAMS, predicted=True),
        client.simulate(MODEL, params=PARAMS, steps=3, paths=2),
        client.fit(REGRESSION, Y, seed=1),
    ]:
        url = f"{service}/v1/jobs/{result.id}/result.csv"
        text = urllib3.request("GET", url, headers={"Authorization": f"Bearer {TOKEN}"}).data
        table = result.to_pandas().reset_index(drop="draws" in result)
        pd.testing.assert_frame_equal(table, pd.read_csv(io.BytesIO(text)), check_dtype=False)


def test_the_posterior_is_that_of_a_linear_regression(chains):
    design = np.c_[np.ones(len(Y)), np.arange(1, len(Y) + 1)][~np.isnan(Y)]
    covariance = np.linalg.inv(design.T @ design + np.eye(2))
    mean, sd = covariance @ design.T @ Y[~np.isnan(Y)], np.sqrt(np.diag(covariance))
    table = chains.to_pandas("posterior")
    assert list(table.index) == ["b[0]", "b[1]"]
    np.testing.assert_allclose((table["mean"] - mean) / sd, 0, atol=0.1)
    np.testing.assert_allclose((table["q0.95"] - mean) / sd, 1.645, atol=0.15)
    with pytest.raises(ValueError, match="no table `paths`; it has draws, posterior"):
        chains.to_pandas("paths")


def test_arviz_finds_the_same_chains(chains):
    data = chains.to_arviz()
    assert data.posterior["b"].shape == (4, 2000, 2)
    ours = chains.to_pandas("posterior")
    np.testing.assert_allclose(arviz.rhat(data)["b"], ours["r_hat"], rtol=1e-6)
    np.testing.assert_allclose(arviz.ess(data)["b"], ours["ess_bulk"], rtol=1e-6)
    with pytest.raises(ValueError, match="only a fit"):
        motes.filter(MODEL, Y, params=PARAMS).to_arviz()


def test_a_plot_holds_the_result_and_the_data(tmp_path):
    result = motes.filter(MODEL, [0.123456, 0.5], params=PARAMS)
    plot = result.plot(tmp_path / "plot.html")
    page = (tmp_path / "plot.html").read_text(encoding="utf-8")
    assert "0.123456" in page
    assert repr(result.log_likelihood) in page
    _, _, inline = plot._repr_html_().partition('srcdoc="')
    assert html.unescape(inline.partition('"')[0]) == page
