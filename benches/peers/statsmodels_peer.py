"""statsmodels: the compiled Kalman filter in float64, with one process per core for batches.

`KalmanFilter.loglike` is its quickest public call: it stores no results, and skips the parameter handling of
`MLEModel`. Both the conventional and the univariate filter are timed, and the faster counts.
"""

import json
import multiprocessing
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from multiprocessing.pool import Pool

import numpy as np
from statsmodels.tsa.statespace.kalman_filter import KalmanFilter

import common as c
import linear

INITIAL_SD = 10
SINGLE_REPEATS = 40  # a single likelihood is too short for a few runs to give a steady median


def matrices(states: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The design, the transition, and each state's noise as a multiple of `drift`, as in ../models."""
    if states == 1:
        return np.eye(1), np.eye(1), np.ones(1)
    if states == 4:
        return np.eye(2, 4), np.eye(4) + np.eye(4, k=2), np.array([0.0, 0, 1, 1])
    transition = np.eye(states, k=-1)
    transition[:3] = 0
    transition[0, :2] = transition[1, 1] = 1
    transition[2, 2:] = -1
    return np.eye(1, states) + np.eye(1, states, k=2), transition, np.pad([1, 0.1, 0.5], (0, states - 3))


@cache
def build(states: int, is_univariate: bool) -> KalmanFilter:
    design, transition, noise = matrices(states)
    selection = np.diag(noise)[:, noise > 0]
    model = KalmanFilter(len(design), states, selection.shape[1], design=design, transition=transition)
    model["selection"] = selection
    model.bind(np.column_stack(linear.series(states)))
    model.initialize_known(np.zeros(states), INITIAL_SD**2 * np.eye(states))
    model.filter_univariate = is_univariate
    return model


def share(states: int, is_univariate: bool, vectors: np.ndarray) -> list[float]:
    model, values = build(states, is_univariate), []
    for drift, error in vectors:
        model["state_cov"] = drift**2 * np.eye(model.k_posdef)
        model["obs_cov"] = error**2 * np.eye(model.k_endog)
        values.append(model.loglike())
    return values


def filters(states: int, is_univariate: bool, vectors: np.ndarray, pool: Pool) -> Callable[[int], dict[str, float]]:
    if len(vectors) == 1:
        share(states, is_univariate, vectors)  # sets the covariances
        return lambda _: {"log_likelihood": build(states, is_univariate).loglike()}
    jobs = [(states, is_univariate, part) for part in np.array_split(vectors, c.CORES)]
    return lambda _: {"log_likelihood": np.hstack(pool.starmap(share, jobs)).mean()}


def in_a_loop(states: int, is_univariate: bool, vectors: np.ndarray) -> Callable[[int], dict[str, float]]:
    """A batch in one process, which is all that statsmodels itself offers."""
    return lambda _: {"log_likelihood": np.mean(share(states, is_univariate, vectors))}


def main() -> None:
    args = c.parser(__doc__, linear.WORKLOADS).parse_args()
    states, count = linear.WORKLOADS[args.workload]
    vectors = np.array(linear.vectors(min(count, linear.SAMPLE)))
    repeats = args.repeats * (SINGLE_REPEATS if count == 1 else 1)
    with multiprocessing.Pool(c.CORES) as pool:
        trials = [c.measure(filters(states, choice, vectors, pool), repeats) for choice in (False, True)]
    best = min(trials, key=lambda trial: trial["seconds"])
    scaled = {key: best[key] * count / len(vectors) for key in ("seconds", "cold_seconds")}
    if count > 1:
        alone = [c.measure(in_a_loop(states, choice, vectors), repeats)["seconds"] for choice in (False, True)]
        scaled["loop_seconds"] = min(alone) * count / len(vectors)
    line = {"peer": "statsmodels", "version": version("statsmodels"), "workload": args.workload}
    print(json.dumps({**line, **best, **scaled, "vectors_timed": len(vectors)}))


if __name__ == "__main__":
    main()
