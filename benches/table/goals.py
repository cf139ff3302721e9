"""Single figures that have a goal. Each function gives what it measured, in words, and whether that meets the goal."""

import statistics
from collections.abc import Callable

from cases import Case, Size
from interfaces import Interfaces
from library import driver
from models import FOLDER, MODELS, Job

Verdict = tuple[str, bool]
REPLICATES = 200  # a variance from this many has a standard error of a tenth


def run(interfaces: Interfaces, job: Job, repeats: int = 1, **variables: str) -> tuple[float, Job]:
    timing = driver.time_job(interfaces.driver, job, repeats, variables)
    return timing.prepare + timing.run, timing.result


def volatility(interfaces: Interfaces, task: str, **fields: object) -> Job:
    return {**MODELS["volatility"].job(interfaces.program, 750), "task": task, "particles": 100_000, **fields}


def ratio(slow: float, fast: float, limit: float) -> Verdict:
    return f"{slow:.3f} s against {fast:.3f} s: {slow / fast:.2f} times", slow <= limit * fast


def spread(interfaces: Interfaces, model: str, rows: int, method: str, particles: int) -> tuple[float, float]:
    """The seconds of one filter in a batch, and the variance of its log-likelihood."""
    job = MODELS[model].job(interfaces.program, rows)
    job["batch"] = {name: [value] * REPLICATES for name, value in job.pop("params").items()}
    seconds, result = run(interfaces, {**job, "task": "likelihood", "method": method, "particles": particles})
    return seconds / REPLICATES, statistics.variance(map(float, result["log_likelihood"]))


def at_equal_time(interfaces: Interfaces, model: str, rows: int, method: str, goal: float) -> Verdict:
    """Gives `bootstrap` the particles that take as long. Variance falls as 1 / time, which evens out what is left."""
    particles = 4000
    seconds, variance = spread(interfaces, model, rows, method, particles)
    matched = round(particles * seconds / spread(interfaces, model, rows, "bootstrap", particles)[0])
    plain_seconds, plain_variance = spread(interfaces, model, rows, "bootstrap", matched)
    gain = plain_variance * plain_seconds / (variance * seconds)
    sides = f"variance {variance:.2g} in {seconds:.2g} s against {plain_variance:.2g} in {plain_seconds:.2g} s"
    return f"{sides}: {gain:.1f} times as efficient", gain >= goal


def mh(interfaces: Interfaces) -> Verdict:
    job = {"task": "fit", "method": "mh", "t0": 360, "seed": 1, "backend": "cpu"}
    job |= {"model": MODELS["glucose"].path.read_text(), "data": (FOLDER / "glucose.csv").read_text()}
    for draws in (8000 << doubling for doubling in range(6)):
        seconds, result = run(interfaces, {**job, "draws": draws})
        least = min(summary["ess_bulk"] for summary in result["posterior"].values())
        if least >= 1000:
            break
    return f"{seconds:.2f} s for {draws} draws, with a least bulk ESS of {least:.0f}", least >= 1000 and seconds < 5


def ffbs(interfaces: Interfaces) -> Verdict:
    jobs = volatility(interfaces, "smooth", paths=1000), volatility(interfaces, "filter")
    return ratio(*(run(interfaces, job)[0] for job in jobs), limit=3)


def summaries(interfaces: Interfaces) -> Verdict:
    return ratio(*(run(interfaces, volatility(interfaces, task), 3)[0] for task in ("filter", "likelihood")), limit=2)


def precision(interfaces: Interfaces) -> Verdict:
    jobs = [volatility(interfaces, "likelihood", precision=choice) for choice in ("f64", "f32")]
    return ratio(*(run(interfaces, job, 3)[0] for job in jobs), limit=2.5)


def avx2(interfaces: Interfaces) -> Verdict:
    job = volatility(interfaces, "likelihood")
    return ratio(run(interfaces, job, 3, MOTES_SIMD="avx2")[0], run(interfaces, job, 3)[0], limit=2)


def start_up(interfaces: Interfaces) -> Verdict:
    job = Case("filter", "bootstrap", "volatility", 100, 1000).job(interfaces.program, Size("usual"))
    seconds, _ = interfaces.command_line({**job, "backend": "auto"})
    return f"{1e3 * seconds:.1f} ms", seconds < 0.02


GOALS: dict[str, tuple[str, Callable[[Interfaces], Verdict]]] = {
    "goal/mh": ("Glucose ODE: a bulk ESS of 1000 for every parameter in under 5 s", mh),
    "goal/ffbs": ("1e5 particles, 1000 paths, 750 rows: at most 3 times `filter`", ffbs),
    "goal/rbpf": (
        "Log-variance, 200 rows: a given variance sooner than `bootstrap`",
        lambda interfaces: at_equal_time(interfaces, "log-variance", 200, "rbpf", 1),
    ),
    "goal/guided": (
        "Sharp observations: a tenth of the variance of `bootstrap` in equal time",
        lambda interfaces: at_equal_time(interfaces, "level", 100, "guided", 10),
    ),
    "goal/summaries": ("`filter` at most twice `likelihood`", summaries),
    "goal/f64": ("f64 at most 2.5 times f32", precision),
    "goal/avx2": ("AVX2, with half the lanes, at most twice AVX-512", avx2),
    "goal/start-up": ("A small job from the command line in under 20 ms", start_up),
}


def print_table(interfaces: Interfaces, names: list[str]) -> None:
    print("| Name | Goal | Measured | Met |\n| --- | --- | --- | --- |")
    for name in names:
        goal, measure = GOALS[name]
        measured, is_met = measure(interfaces)
        print(f"| {name} | {goal} | {measured} | {'yes' if is_met else 'NO'} |", flush=True)
