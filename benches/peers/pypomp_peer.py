"""pypomp: functional.pfilter and functional.mif with vectorized process models, in float32."""

import json
from collections.abc import Callable
from importlib.metadata import version

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import pandas as pd
from jax import lax
from jax.scipy.special import gammaln

import common as c

# One device a core, to share out batches. Importing pypomp starts JAX, so this comes first.
if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", c.CORES)

import pypomp as pp
from pypomp.models.dacca import dacca
from pypomp.models.dacca import theta as CHOLERA_ESTIMATE
from pypomp.models.measles.uk_measles import UKMeasles

CHUNK = 4  # filters vmapped together, few enough to stay in cache
WALKING = ("gamma", "epsilon", "m", "sigma", "tau", "beta_trend", "bs", "omegas")  # less any index
STEP = 0.02


# pypomp matches these functions' arguments by name.
def sv_rinit(theta_, key, covars, t0):
    return {"x": theta_["mu"] + theta_["sigma"] / jnp.sqrt(1 - theta_["rho"] ** 2) * jr.normal(key)}


@pp.vectorized
def sv_rproc(X_, theta_, key, covars, t, dt):
    x, mu = X_["x"], theta_["mu"]
    return {"x": mu + theta_["rho"] * (x - mu) + theta_["sigma"] * jr.normal(key, x.shape)}


def sv_dmeas(Y_, X_, theta_, covars, t):
    return -0.5 * (X_["x"] + Y_["y"] ** 2 * jnp.exp(-X_["x"])) - c.HALF_LOG_2PI


def sir_rinit(theta_, key, covars, t0):
    return {"S": c.POPULATION - 1.0, "I": 1.0}


@pp.vectorized
def sir_rproc(X_, theta_, key, covars, t, dt):
    s, i, keys = X_["S"], X_["I"], jr.split(key)
    # fast_binomial is an approximate inverse CDF.
    infections = pp.random.fast_binomial(keys[0], s, -jnp.expm1(-theta_["beta"] * i / c.POPULATION * dt))
    recoveries = pp.random.fast_binomial(keys[1], i, -jnp.expm1(-theta_["gamma"] * dt))
    return {"S": s - infections, "I": i + infections - recoveries}


def sir_dmeas(Y_, X_, theta_, covars, t):
    mean = theta_["rho"] * X_["I"] + 0.1
    return Y_["in_bed"] * jnp.log(mean) - mean - gammaln(Y_["in_bed"] + 1)


def track_rinit(theta_, key, covars, t0):
    x = jnp.array(c.TRACK_MEAN) + jnp.array(c.TRACK_SD) * jr.normal(key, (4,))
    return dict(zip(("px", "py", "vx", "vy"), x, strict=True))


@pp.vectorized
def track_rproc(X_, theta_, key, covars, t, dt):
    ax, ay = (c.VELOCITY_SD * jr.normal(k, X_["vx"].shape) for k in jr.split(key))
    return {"px": X_["px"] + X_["vx"], "py": X_["py"] + X_["vy"], "vx": X_["vx"] + ax, "vy": X_["vy"] + ay}


def track_dmeas(Y_, X_, theta_, covars, t):
    r = (Y_["range"] - jnp.sqrt(X_["px"] ** 2 + X_["py"] ** 2)) / c.RANGE_SD
    b = (Y_["bearing"] - jnp.arctan2(X_["py"], X_["px"])) / c.BEARING_SD
    return -0.5 * (r * r + b * b) - (2 * c.HALF_LOG_2PI + np.log(c.RANGE_SD * c.BEARING_SD))


# model: (observations, parameters, states, substeps, rinit, rproc, dmeas)
MODELS = {
    "sv": (["y"], ["mu", "rho", "sigma"], ["x"], 1, sv_rinit, sv_rproc, sv_dmeas),
    "sir": (["in_bed"], ["beta", "gamma", "rho"], ["S", "I"], c.SUBSTEPS, sir_rinit, sir_rproc, sir_dmeas),
    "track": (["range", "bearing"], ["unused"], ["px", "py", "vx", "vy"], 1, track_rinit, track_rproc, track_dmeas),
}


def build(work):
    """The model, and one row of parameters for each filter."""
    if work.model == "cholera":  # pypomp's own tuned version, at the published estimate
        return dacca(), pd.DataFrame([CHOLERA_ESTIMATE] * len(work.thetas))
    if work.model == "measles":  # 001b is its leanest model with gamma noise and multinomial exits
        theta = json.loads((c.DATA / "measles.json").read_text())
        model = UKMeasles.pomp("London", pp.PompParameters(theta), model="001b", last_year=1954)
        return model, pd.DataFrame([theta] * len(work.thetas))
    columns, names, states, substeps, rinit, rproc, dmeas = MODELS[work.model]
    thetas = pd.DataFrame(work.thetas if work.thetas.size else [[0.0]], columns=names)
    model = pp.Pomp(
        ys=pd.DataFrame(work.ys, columns=columns, index=np.arange(1.0, len(work.ys) + 1)),
        theta=pp.PompParameters(thetas.iloc[0].to_dict()),
        statenames=states,
        t0=0.0,
        rinit=rinit,
        rproc=rproc,
        dmeas=dmeas,
        nstep=substeps,
    )
    return model, thetas


def chunk_runner(work: c.Workload, model: pp.Pomp) -> Callable[[jax.Array, jax.Array], jax.Array]:
    """From parameter vectors and their keys to log-likelihoods. The default threshold resamples at every step."""
    struct = model.to_struct()
    if work.name != "cholera-if2":
        return lambda thetas, keys: pp.functional.pfilter(struct, thetas, work.particles, keys)["logLik"]
    steps = {name: STEP * (name.rstrip("123456") in WALKING) for name in model.canonical_param_names}
    walk = pp.RWSigma(steps).geometric_cooling(1.0)
    return lambda thetas, keys: pp.functional.mif(struct, thetas, work.particles, 1, walk, keys[:, 0])[0]


def filters(work, chunk_size=CHUNK):
    model, thetas = build(work)
    run_chunk = chunk_runner(work, model)

    @jax.jit
    def share(seed, thetas):
        chunks = thetas.reshape(-1, np.gcd(chunk_size, len(thetas)), thetas.shape[1])
        keys = jr.split(jr.key(seed), (*chunks.shape[:2], 1))
        return lax.map(lambda a: run_chunk(*a), (chunks, keys))

    device_count = jax.device_count() if jax.default_backend() == "cpu" else 1
    parts = np.array_split(thetas[model.canonical_param_names].to_numpy(np.float32), min(device_count, len(thetas)))
    inputs = [jax.device_put(part, device) for part, device in zip(parts, jax.devices(), strict=False)]

    def run(seed):
        pending = [share(seed * len(inputs) + i, part) for i, part in enumerate(inputs)]
        return {"log_likelihood": np.hstack([np.ravel(p) for p in pending]).mean(dtype=float)}

    return run


def main():
    args = c.parser(__doc__, [name for name in c.WORKLOADS if name != "sv-smc2"]).parse_args()
    work = c.load(args.workload)
    c.report("pypomp", version("pypomp"), work, c.measure(filters(work), args.repeats))


if __name__ == "__main__":
    main()
