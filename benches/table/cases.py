"""Every task and method at its usual size, and the ways in which each can grow."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from models import MODELS, Job

GROWTH = 10
GAUSSIAN = ("kalman", "ekf", "ukf")
FILTERS = ("bootstrap", "auxiliary", "guided", *GAUSSIAN, "enkf", "rbpf")
CUBIC = (*GAUSSIAN, "rbpf", "rts", "conjugate")  # these factor a covariance of the states


@dataclass(frozen=True)
class Size:
    """Multiples of the usual size."""

    name: str
    work: float = 1
    rows: float = 1
    particles: float = 1
    batch: float = 1
    states: int = 1


@dataclass(frozen=True)
class Case:
    task: str
    method: str | None
    model: str
    rows: int
    particles: int | None = None
    batch: tuple[str, int] | None = None  # the field that counts what runs side by side, and its usual value
    fields: Job = field(default_factory=dict)
    fixed: tuple[str, ...] = ()  # the parameters that a fit does not infer

    @property
    def name(self) -> str:
        return "/".join(filter(None, (self.task, self.method, self.model)))

    def sizes(self) -> Iterator[Size]:
        yield Size("small", rows=1 / GROWTH, particles=1 / GROWTH)
        yield Size("usual")
        yield Size("rows", GROWTH, rows=GROWTH)
        if self.particles:
            yield Size("particles", GROWTH, particles=GROWTH)
        if self.batch:
            yield Size("batch", GROWTH, batch=GROWTH)
        if MODELS[self.model].size:
            # A contact matrix has a term for each pair, and so has an ensemble's gain if the observations grow too.
            is_square = self.model == "ages" or (self.method, self.model) == ("enkf", "lorenz96")
            yield Size("states", GROWTH ** (3 if self.method in CUBIC else 2 if is_square else 1), states=GROWTH)

    def job(self, motes: str, size: Size) -> Job:
        job = MODELS[self.model].job(motes, round(self.rows * size.rows), size.states)
        job |= {"task": self.task, **self.fields}
        if self.method:
            job["method"] = self.method
        if self.particles:
            job["particles"] = round(self.particles * size.particles)
        if self.task == "fit":
            job["params"] = {name: job["params"][name] for name in self.fixed}
        if self.batch:
            name, count = self.batch[0], round(self.batch[1] * size.batch)
            job |= vectors(job["params"], name, count) if name in ("batch", "parameter_draws") else {name: count}
            if "draws" in self.fields and name == "chains":
                job["draws"] = round(job["draws"] * size.batch)
        return job


def vectors(params: dict[str, float], name: str, count: int) -> Job:
    """A table in which the first parameter varies a little."""
    (first, value), *others = params.items()
    return {"params": dict(others), name: {first: [value * (1 - 0.05 * i / count) for i in range(count)]}}


def filtering(method: str) -> Iterator[Case]:
    model = "log-variance" if method == "rbpf" else "components"
    rows, particles, batch = (1000, None, 8) if method in GAUSSIAN else (100, 1000 if method == "enkf" else 4000, 4)
    yield Case("filter", method, model, rows, particles)
    yield Case("likelihood", method, model, rows, particles, ("batch", batch))
    yield Case("forecast", method, model, rows, particles, fields={"horizon": 20})


def chain(method: str, model: str, rows: int, particles: int | None, chains: int, length: int) -> Case:
    fields = {"draws": chains * length, "burn_in": length}
    return Case("fit", method, model, rows, particles, ("chains", chains), fields)


CASES = [
    *sorted((case for method in FILTERS for case in filtering(method)), key=lambda case: case.task),
    Case("filter", "bootstrap", "volatility", 100, 1000, ("parameter_draws", 8)),
    Case("smooth", "ffbs", "components", 30, 1000, ("paths", 100)),
    Case("smooth", "ffbs", "ages", 20, 1000, ("paths", 20)),
    Case("smooth", "rts", "components", 1000, batch=("paths", 10)),
    Case("simulate", None, "components", 100, batch=("paths", 100)),
    Case("fit", "smc2", "components", 50, 100, ("parameter_particles", 200), {"moves": 2}),
    Case("fit", "temper", "components", 50, 100, ("parameter_particles", 200), {"moves": 2}),
    chain("pmmh", "components", 20, 100, 4, 100),
    chain("pgibbs", "components", 20, 50, 4, 20),
    chain("mh", "glucose", 20, None, 16, 100),
    Case("fit", "liu_west", "components", 50, 4000),
    Case("fit", "if2", "components", 50, 500, ("chains", 4), {"iterations": 10}),
    Case("fit", "conjugate", "components", 1000, fixed=("phi",)),
    Case("likelihood", "bootstrap", "measles", 26, 1000, ("batch", 2)),
    Case("likelihood", "bootstrap", "ages", 20, 1000, ("batch", 2)),
    Case("likelihood", "bootstrap", "lorenz96", 100, 2000, ("batch", 2)),
    *(Case("likelihood", "bootstrap", name, 100, 4000, ("batch", 4)) for name in ("ricker", "switching", "heston")),
    Case("filter", "enkf", "lorenz96", 100, 400),
    Case("filter", "ekf", "lorenz96", 100),
    Case("filter", "ukf", "lorenz96", 100),
    Case("smooth", "rts", "structural", 200),
]
