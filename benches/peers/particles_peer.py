"""particles: SMC and SMC2 in float64, with one process per core for batches.

The models are FeynmanKac classes in plain numpy, which is faster than the
library's distribution objects and their scipy.stats calls.
"""

import multiprocessing
from importlib.metadata import version
from math import lgamma

import numpy as np
import particles
from particles import distributions, smc_samplers

import common as c

rng = np.random.Generator(np.random.SFC64())


def reseed(seed):
    global rng
    rng = np.random.Generator(np.random.SFC64(seed))
    np.random.seed(seed)  # noqa: NPY002, for the library's own draws


class Model(particles.FeynmanKac):
    """particles observes its initial state, so M0 includes the first transition."""

    def __init__(self, ssm, data):
        self.theta, self.data, self.T = ssm, data, len(data)

    def M0(self, N):
        return self.M(0, self.initial(N))

    def time_to_resample(self, smc):
        return True

    def __deepcopy__(self, memo):
        return self  # immutable, so SMC2 need not copy it with each filter


class Sv(Model):
    def initial(self, n):
        mu, rho, sigma = self.theta
        return mu + sigma / np.sqrt(1 - rho**2) * rng.standard_normal(n)

    def M(self, t, xp):
        mu, rho, sigma = self.theta
        return rho * xp + rng.normal(mu * (1 - rho), sigma, len(xp))

    def logG(self, t, xp, x):
        return -0.5 * (x + self.data[t, 0] ** 2 * np.exp(-x)) - c.HALF_LOG_2PI


class Sir(Model):
    def initial(self, n):
        return np.tile([c.POPULATION - 1, 1], (n, 1))

    def M(self, t, xp):
        beta, gamma, _ = self.theta
        s, i = xp.T
        for _ in range(c.SUBSTEPS):
            infections = rng.binomial(s, -np.expm1(-beta * c.DT / c.POPULATION * i))
            s, i = s - infections, i + infections - rng.binomial(i, -np.expm1(-gamma * c.DT))
        return np.column_stack([s, i])

    def logG(self, t, xp, x):
        y, mean = self.data[t, 0], self.theta[2] * x[:, 1] + 0.1
        return y * np.log(mean) - mean - lgamma(y + 1)


class Columns:
    """Particles kept one array per coordinate, which resample faster than rows of a matrix."""

    def __init__(self, columns):
        self.columns = tuple(columns)

    def __getitem__(self, parents):
        return Columns(column.take(parents) for column in self.columns)


class Track(Model):
    def initial(self, n):
        return Columns(rng.normal(m, s, n) for m, s in zip(c.TRACK_MEAN, c.TRACK_SD, strict=True))

    def M(self, t, xp):
        px, py, vx, vy = xp.columns
        ax, ay = rng.normal(0, c.VELOCITY_SD, (2, len(px)))
        return Columns([px + vx, py + vy, vx + ax, vy + ay])

    def logG(self, t, xp, x):
        px, py = x.columns[:2]
        r = (self.data[t, 0] - np.sqrt(px * px + py * py)) / c.RANGE_SD
        b = (self.data[t, 1] - np.arctan2(py, px)) / c.BEARING_SD
        return -0.5 * (r * r + b * b) - (2 * c.HALF_LOG_2PI + np.log(c.RANGE_SD * c.BEARING_SD))


def share(work, thetas, seed):
    reseed(seed)
    model = {"sv": Sv, "sir": Sir, "track": Track}[work.model]
    results = []
    for theta in thetas.tolist():
        smc = particles.SMC(fk=model(theta, work.ys), N=work.particles, resampling="systematic", collect="off")
        smc.run()
        results.append(smc.logLt)
    return results


def filters(work, pool):
    def run(seed):
        if len(work.thetas) == 1:
            return {"log_likelihood": share(work, work.thetas, seed)[0]}
        parts = np.array_split(work.thetas, c.CORES)
        jobs = [(work, part, seed * c.CORES + i) for i, part in enumerate(parts)]
        return {"log_likelihood": np.hstack(pool.starmap(share, jobs)).mean()}

    return run


def smc2(work):
    prior = distributions.StructDist(
        {"mu": distributions.Normal(0, 2), "rho": distributions.Beta(9, 1), "sigma": distributions.Gamma(2, 2)}
    )

    def run(seed):
        reseed(seed)
        fk = smc_samplers.SMC2(
            ssm_cls=lambda mu, rho, sigma: (mu, rho, sigma),
            fk_cls=Sv,
            prior=prior,
            data=work.ys,
            init_Nx=work.particles,
            wastefree=False,
            len_chain=c.SMC2_MOVES + 1,  # counts the starting point
        )
        smc = particles.SMC(fk=fk, N=c.SMC2_THETAS, ESSrmin=c.SMC2_ESS)
        smc.run()
        means = [smc.W @ smc.X.theta[name] for name in ("mu", "rho", "sigma")]
        return c.smc2_figures(work, smc.logLt, means, np.flatnonzero(smc.summaries.rs_flags))

    return run


def main():
    args = c.parser(__doc__).parse_args()
    work = c.load(args.workload)
    with multiprocessing.Pool(c.CORES) as pool:
        run = smc2(work) if work.name == "sv-smc2" else filters(work, pool)
        c.report("particles", version("particles"), work, c.measure(run, args.repeats))


if __name__ == "__main__":
    main()
