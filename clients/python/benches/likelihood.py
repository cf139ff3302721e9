"""Prints what a call of `Likelihood` costs beyond its computation. Run it where the package is installed."""

import time
from pathlib import Path

import numpy as np

import motes

EXAMPLE = Path(__file__).parents[3] / "examples/volatility"
RETURNS = np.loadtxt(EXAMPLE / "returns.csv", skiprows=1)

print(
    "| Vectors x particles x rows | Computation | Beyond it: median | 99th percentile |\n| --- | ---: | ---: | ---: |"
)
for vectors, particles, rows, calls in [
    (1, 1000, 100, 2000),
    (1, 1000, 750, 1000),
    (32, 256, 100, 1000),
    (32, 1000, 750, 200),
]:
    likelihood = motes.Likelihood(EXAMPLE / "model.ssm", RETURNS[:rows], particles=particles)
    batch = np.random.default_rng(1).normal([-1, 0.9, 0.2], 0.01, (vectors, 3))
    whole, computation = np.empty(calls), np.empty(calls)
    for call in range(calls):
        start = time.perf_counter()
        likelihood(batch)
        whole[call] = time.perf_counter() - start
        assert likelihood.last
        computation[call] = likelihood.last.run["seconds"]
    figures = [np.median(computation), *np.quantile(whole - computation, [0.5, 0.99])]
    print(f"| {vectors} x {particles} x {rows} |", *(f"{1000 * seconds:.2f} ms |" for seconds in figures))
