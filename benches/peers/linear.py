"""The data and the parameter vectors of the Kalman workloads. Both sides import it, so it needs no packages."""

import random
from itertools import accumulate

ROWS = 1000
BATCH = 10_000
SAMPLE = 400  # the vectors of a batch that the peer runs; its time is scaled up to the whole
MODELS = {1: "level", 4: "velocity", 13: "structural"}

# name: (states, parameter vectors)
WORKLOADS = {
    f"{kind}-{states}": (states, count) for kind, count in (("kalman", 1), ("kalman-batch", BATCH)) for states in MODELS
}


def series(states: int) -> list[list[float]]:
    """The observed columns: random walks seen with error. A Kalman filter's work does not depend on the values."""
    dice = random.Random(states)
    walks = [list(accumulate(dice.gauss(0, 0.3) for _ in range(ROWS))) for _ in range(2 if states == 4 else 1)]
    return [[dice.gauss(level, 1) for level in walk] for walk in walks]


def vectors(count: int) -> list[tuple[float, float]]:
    """Values of `drift` and `error`."""
    dice = random.Random(0)
    return [(dice.uniform(0.2, 0.4), dice.uniform(0.8, 1.2)) for _ in range(count)]
