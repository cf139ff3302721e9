"""Workload definitions, timing and reporting shared by the Python peers."""

import argparse
import json
import os
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
DATA = Path(__file__).resolve().parent / "data"
HALF_LOG_2PI = 0.9189385332046727

SV_PARAMS = (-1.02, 0.9702, 0.178)  # mu, rho, sigma
SMC2_THETAS, SMC2_MOVES, SMC2_ESS = 512, 3, 0.5
POPULATION, SUBSTEPS, DT = 763, 4, 0.25
TRACK_MEAN, TRACK_SD = (10.0, 10.0, 0.5, -0.2), (1.0, 1.0, 0.1, 0.1)
VELOCITY_SD, RANGE_SD, BEARING_SD = 0.05, 0.5, 0.02

# name: (particles, observation file, observations used, parameter file or one vector)
WORKLOADS = {
    "sv-large": (2**20, "gbp-usd", 100, SV_PARAMS),
    "sv-small": (1000, "gbp-usd", 750, SV_PARAMS),
    "sv-batch": (1024, "gbp-usd", 200, "sv-batch"),
    "sv-smc2": (256, "gbp-usd", 200, ()),
    "sir-batch": (4096, "flu", 14, "sir-batch"),
    "track-large": (2**19, "track", 50, ()),
    "cholera-batch": (1024, "cholera", 600, ((),) * 8),
    "cholera-if2": (1024, "cholera", 600, ((),) * 8),
    "measles-batch": (1024, "measles", 261, ((),) * 8),
}
# The other models are pypomp's own.
PORTABLE = [name for name in WORKLOADS if not name.startswith(("cholera", "measles"))]


@dataclass
class Workload:
    name: str
    model: str
    particles: int
    ys: np.ndarray  # (observations, columns)
    thetas: np.ndarray  # (filters, parameters)


def read(name):
    return np.loadtxt(DATA / f"{name}.csv", delimiter=",", skiprows=1, ndmin=2)


def load(name):
    particles, series, length, params = WORKLOADS[name]
    thetas = read(params) if isinstance(params, str) else np.array(params, ndmin=2)
    return Workload(name, name.split("-")[0], particles, read(series)[:length], thetas)


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parser(description, workloads=PORTABLE):
    result = argparse.ArgumentParser(description=description)
    result.add_argument("workload", choices=list(workloads))
    result.add_argument("--repeats", type=positive, default=5, metavar="K", help="warm runs (default 5)")
    return result


def measure(run, repeats):
    """Time run(seed) -> {figure: value} once cold, then warm; figures are means over the warm runs."""

    def timed(seed):
        start = time.perf_counter()
        figures = run(seed)
        return time.perf_counter() - start, figures

    cold, _ = timed(0)
    times, figures = zip(*(timed(seed) for seed in range(1, repeats + 1)), strict=True)
    means = {key: statistics.fmean(float(f[key]) for f in figures) for key in figures[0]}
    return {"seconds": statistics.median(times), "cold_seconds": cold, **means, "repeats": repeats}


def smc2_figures(work, log_evidence, means, rejuvenated_after):
    """Figures of one SMC² run; a rejuvenation after t observations reruns t steps per move."""
    steps = len(work.ys) + SMC2_MOVES * sum(rejuvenated_after)
    return {
        "log_likelihood": log_evidence,
        "log_evidence": log_evidence,
        **{f"mean_{name}": mean for name, mean in zip(("mu", "rho", "sigma"), means, strict=True)},
        "rejuvenations": len(rejuvenated_after),
        "particle_steps": SMC2_THETAS * work.particles * steps,
    }


def report(peer, version, work, result, **extra):
    """Print the JSON line. A particle step is one particle carried through one observation."""
    result = dict(result)
    steps = result.pop("particle_steps", len(work.thetas) * work.particles * len(work.ys))
    line = {"peer": peer, "version": version, "workload": work.name, **result}
    print(json.dumps({**line, "particle_steps_per_second": steps / result["seconds"], **extra}))
