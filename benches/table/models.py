"""The models, with the parameters at which they run and data of any length."""

import json
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import workloads

Job = dict[str, Any]
FOLDER = Path(__file__).resolve().parents[1] / "models"


@dataclass(frozen=True)
class Model:
    path: Path
    params: dict[str, float]
    observed: str = "y"
    size: tuple[str, int] | None = None  # the constant that sets the number of states, and its usual value
    fields: Job = field(default_factory=dict)
    constants: Callable[[int], Job] | None = None  # by that size
    recorded: Callable[[int], Job] | None = None  # the first rows of real data, if it cannot be simulated

    def job(self, motes: str, rows: int, growth: int = 1) -> Job:
        """The model with `growth` times its usual states, its parameters and its data."""
        job = {"model": self.path.read_text(), "params": self.params, "seed": 1, "backend": "cpu", **self.fields}
        if self.size:
            name, size = self.size[0], self.size[1] * growth
            job["model"] = re.sub(rf"(?m)^const {name} = \d+", f"const {name} = {size}", job["model"])
            if self.constants:
                job["constants"] = self.constants(size)
        return job | (self.recorded(rows) if self.recorded else {"data": self.simulate(motes, job, rows)})

    def simulate(self, motes: str, job: Job, rows: int) -> Job:
        # Not the filters' seed, or a particle could repeat the true path.
        text = json.dumps({**job, "task": "simulate", "steps": rows, "keep": [self.observed], "seed": 2010})
        done = subprocess.run([motes, "run", "-"], input=text, capture_output=True, text=True)
        result = json.loads(done.stdout)
        if done.returncode:
            raise RuntimeError(f"{self.path.name}: {result['error']['message']}")
        return {"time": result["time"], **{name: paths[0] for name, paths in result["simulated"].items()}}


def contacts(groups: int) -> Job:
    """People mostly meet those near their own age, and each has one contact a day."""
    rows = [[1 / (1 + abs(i - j)) for j in range(groups)] for i in range(groups)]
    return {"contacts": [[share / total for share in row] for row, total in zip(rows, map(sum, rows), strict=True)]}


def london(rows: int) -> Job:
    return {"data": workloads.columns("measles", rows), "inputs": workloads.columns("measles-inputs")}


GLUCOSE = {"p2": 0.015, "p3": 2e-6, "n": 0.21, "G0": 78, "X0": 0.0005, "I0": 8}

MODELS = {
    "ages": Model(FOLDER / "ages.ssm", {"beta": 0.4}, "cases", ("G", 5), constants=contacts),
    "components": Model(FOLDER / "components.ssm", {"phi": 0.9, "V": 1}, size=("n", 2)),
    "glucose": Model(FOLDER / "glucose.ssm", GLUCOSE, "glucose", fields={"t0": 360, "time_step": 3.6}),
    "heston": Model(FOLDER / "heston.ssm", {"kappa": 0.05, "theta": 1, "xi": 0.15, "rho": -0.6}),
    "level": Model(FOLDER / "level.ssm", {"drift": 1, "error": 0.05}),
    "log-variance": Model(FOLDER / "log-variance.ssm", {"q": 0.1}, size=("n", 1)),
    "lorenz96": Model(FOLDER / "lorenz96.ssm", {"forcing": 8}, size=("n", 4), fields={"time_step": 0.05}),
    "measles": Model(FOLDER / "measles.ssm", workloads.estimate("measles"), recorded=london),
    "ricker": Model(FOLDER / "ricker.ssm", {"log_r": 3.8, "sigma": 0.3, "phi": 10}, "count"),
    "structural": Model(FOLDER / "structural.ssm", {"drift": 0.3, "error": 1}),
    "switching": Model(FOLDER / "switching.ssm", {"rho": 0.7, "sigma": 0.3}),
    "volatility": Model(workloads.SV, workloads.SV_PARAMS),
}
