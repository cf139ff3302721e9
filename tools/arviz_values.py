"""Prints ArviZ's diagnostics for the chains of `diagnostics_match_arviz` in tests/engine/fitting.rs."""

import arviz
import numpy


def chains(count: int, length: int, memory: float, drift: float, grain: float) -> numpy.ndarray:
    state, value, values = 1, 0.0, []
    for index in range(count * length):
        state = state * 48271 % 2147483647
        value = memory * value + (state / 2147483647) ** 3
        values.append(numpy.floor((value + drift * (index // length)) / grain) * grain)
    return numpy.reshape(values, (count, length))


for case in [(4, 1000, 0.9, 0.0, 1e-9), (3, 501, 0.5, 0.2, 0.25), (2, 200, -0.6, 0.0, 1e-9), (8, 60, 0.99, 0.0, 1e-9)]:
    draws = chains(*case)
    found = [arviz.rhat(draws), arviz.ess(draws, method="bulk"), arviz.ess(draws, method="tail"), arviz.mcse(draws)]
    print(f"({case}, {[float(numpy.ravel(value)[0]) for value in [*found, arviz.autocorr(draws)[:, 3].mean()]]}),")
