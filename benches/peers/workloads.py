"""The workloads of `common.py` and `linear.py` as motes jobs. `python workloads.py NAME` prints one."""

import csv
import json
import sys
from pathlib import Path

import linear

HERE = Path(__file__).resolve().parent
MODELS = HERE.parent / "models"
EXAMPLES = HERE.parents[1] / "examples"


def columns(name: str, rows: int | None = None) -> dict[str, list[float]]:
    with (HERE / "data" / f"{name}.csv").open() as file:
        header, *body = csv.reader(file)
    return {key: [float(row[i]) for row in body[:rows]] for i, key in enumerate(header)}


def estimate(name: str) -> dict:
    return json.loads((HERE / "data" / f"{name}.json").read_text())


def likelihood(model: Path, particles: int, **fields: object) -> dict:
    return {"task": "likelihood", "model": model.read_text(), "particles": particles, "resample_threshold": 1, **fields}


def epidemic(name: str, model: Path, **fields: object) -> dict:
    """A job with 1024 particles on that disease's data, at its published estimate."""
    tables = {"data": f"{name}.csv", "inputs": f"{name}-inputs.csv"}
    texts = {field: (HERE / "data" / file).read_text() for field, file in tables.items()}
    return likelihood(model, 1024, params=estimate(name), **texts, **fields)


def eight_times(job: dict, name: str) -> dict:
    params = dict(job["params"])
    return {**job, "batch": {name: [params.pop(name)] * 8}, "params": params}


def if2(job: dict) -> dict:
    params = dict(job["params"])
    # pypomp walks on 100 times the trend.
    steps = dict.fromkeys(("gamma", "epsilon", "m", "sigma", "tau"), 0.02) | {"beta_trend": 0.0002}
    steps |= {"log_beta": [0.02] * 6, "log_omega": [0.02] * 6}
    start = {name: params.pop(name) for name in steps}
    search = {"task": "fit", "method": "if2", "chains": 8, "iterations": 1, "cooling": 1}
    return {**job, **search, "params": params, "start": start, "random_walk": steps}


def kalman(states: int, count: int) -> dict:
    observed, (drift, error) = linear.series(states), zip(*linear.vectors(count), strict=True)
    names = ["y"] if len(observed) == 1 else [f"y[{i}]" for i in range(len(observed))]
    # A first row at t0 observes the initial state, as in statsmodels.
    data = {"time": list(range(linear.ROWS)), **dict(zip(names, observed, strict=True))}
    model = (MODELS / f"{linear.MODELS[states]}.ssm").read_text()
    job = {"task": "likelihood", "method": "kalman", "model": model, "data": data, "t0": 0}
    if count == 1:
        return {**job, "params": {"drift": drift[0], "error": error[0]}}
    return {**job, "batch": {"drift": drift, "error": error}}


SV = EXAMPLES / "volatility" / "model.ssm"
SIR = EXAMPLES / "outbreak" / "model.ssm"
SV_PARAMS = {"mu": -1.02, "rho": 0.9702, "sigma": 0.178}
CHOLERA = epidemic("cholera", HERE / "cholera.ssm", t0=1891)

JOBS = {
    "sv-large": likelihood(SV, 2**20, data=columns("gbp-usd", 100), params=SV_PARAMS),
    "sv-small": likelihood(SV, 1000, data=columns("gbp-usd"), params=SV_PARAMS),
    "sv-batch": likelihood(SV, 1024, data=columns("gbp-usd", 200), batch=columns("sv-batch")),
    "sv-smc2": likelihood(SV, 256, data=columns("gbp-usd", 200), task="fit", parameter_particles=512, moves=3),
    "sir-batch": likelihood(SIR, 4096, data=columns("flu"), batch=columns("sir-batch")),
    "track-large": likelihood(HERE / "track.ssm", 2**19, data=columns("track")),
    "cholera-batch": eight_times(CHOLERA, "tau"),
    "cholera-if2": if2(CHOLERA),
    "measles-batch": eight_times(epidemic("measles", MODELS / "measles.ssm"), "psi"),
    **{name: kalman(*size) for name, size in linear.WORKLOADS.items()},
}

if __name__ == "__main__":
    print(json.dumps(JOBS[sys.argv[1]]))
