"""smcx: bootstrap_filter under jit, and smc2, in float32."""

import tempfile
from importlib.metadata import version

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import smcx
from jax import lax

import common as c

PRNG = "philox2x32"  # faster here than JAX's default
CHUNK = 4  # filters vmapped together, few enough to stay in cache


# smcx observes its initial state, so each initial sampler includes the first transition.
def sv_initial(key, n, theta):
    mu, rho, sigma = theta  # stationary: x_1 has the law of x_0
    return mu + sigma / jnp.sqrt(1 - rho**2) * jr.normal(key, (n, 1))


def sv_move(key, x, theta):
    mu, rho, sigma = theta
    return mu + rho * (x - mu) + sigma * jr.normal(key)


def sv_log_weight(y, x, _):
    return -0.5 * (x[0] + y[0] ** 2 * jnp.exp(-x[0])) - c.HALF_LOG_2PI


def track_initial(key, n, theta):
    first, second = jr.split(key)
    state = tuple(m + s * z for m, s, z in zip(c.TRACK_MEAN, c.TRACK_SD, jr.normal(first, (4, n)), strict=True))
    return jax.vmap(track_move, (0, 0, None))(jr.split(second, n), state, theta)


def track_move(key, state, _):
    px, py, vx, vy = state
    ax, ay = c.VELOCITY_SD * jr.normal(key, (2,))
    return px + vx, py + vy, vx + ax, vy + ay


def track_log_weight(y, state, _):
    px, py = state[:2]
    r = (y[0] - jnp.sqrt(px * px + py * py)) / c.RANGE_SD
    b = (y[1] - jnp.arctan2(py, px)) / c.BEARING_SD
    return -0.5 * (r * r + b * b) - (2 * c.HALF_LOG_2PI + np.log(c.RANGE_SD * c.BEARING_SD))


MODELS = {"sv": (sv_initial, sv_move, sv_log_weight), "track": (track_initial, track_move, track_log_weight)}


def filters(work):
    initial, move, log_weight = MODELS[work.model]

    def one_filter(key, theta, ys):
        return smcx.bootstrap_filter(
            key,
            lambda key, n: initial(key, n, theta),
            lambda key, x: move(key, x, theta),
            lambda y, x: log_weight(y, x, theta),
            ys,
            work.particles,
            resampling_threshold=2.0,  # above 1: resample at every step
            store_history=False,
        ).marginal_loglik

    @jax.jit
    def share(seed, thetas, ys):
        key = jr.key(seed, impl=PRNG)
        if len(thetas) == 1:
            return one_filter(key, thetas[0], ys)
        return lax.map(lambda a: one_filter(*a, ys), (jr.split(key, len(thetas)), thetas), batch_size=CHUNK)

    parts = np.array_split(work.thetas, jax.device_count())
    inputs = [
        jax.device_put((np.float32(p), np.float32(work.ys)), d) for p, d in zip(parts, jax.devices(), strict=False)
    ]

    def run(seed):
        pending = [share(seed * len(inputs) + i, *arrays) for i, arrays in enumerate(inputs)]
        return {"log_likelihood": np.hstack([np.asarray(p) for p in pending]).mean(dtype=float)}

    return run


def prior_sample(key, n):
    keys = jr.split(key, 3)
    rho = jnp.minimum(jr.uniform(keys[1], (n,)) ** (1 / 9), 1 - 1e-7)  # Beta(9, 1) by inversion
    return jnp.stack([2 * jr.normal(keys[0], (n,)), rho, jr.gamma(keys[2], 2.0, (n,)) / 2], axis=1)


def log_prior(theta):
    mu, rho, sigma = theta
    density = -(mu**2) / 8 + 8 * jnp.log(rho) + jnp.log(sigma) - 2 * sigma
    return jnp.where((rho > 0) & (rho < 1) & (sigma > 0), density, -jnp.inf)


def smc2(work):
    def run(seed):
        out = smcx.smc2(
            jr.key(seed, impl=PRNG),
            prior_sample,
            log_prior,
            *MODELS["sv"],
            jnp.asarray(work.ys),
            c.SMC2_THETAS,
            work.particles,
            ess_threshold=c.SMC2_ESS,
            num_pmmh_steps=c.SMC2_MOVES,
            store_history=False,
        )
        means = np.exp(out.filtered_log_weights[-1]) @ np.asarray(out.filtered_params[-1])
        return c.smc2_figures(work, out.marginal_loglik, means, np.flatnonzero(out.acceptance_rates) + 1)

    return run


def main():
    args = c.parser(__doc__, [name for name in c.PORTABLE if name != "sir-batch"]).parse_args()
    work = c.load(args.workload)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", min(c.CORES, len(work.thetas)))
    run = smc2(work) if work.name == "sv-smc2" else filters(work)
    # smc2 jits its kernels anew on every call; a fresh cache keeps that compilation out of the warm runs.
    with tempfile.TemporaryDirectory() as cache:
        if work.name == "sv-smc2":
            jax.config.update("jax_compilation_cache_dir", cache)
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        c.report("smcx", version("smcx"), work, c.measure(run, args.repeats))


if __name__ == "__main__":
    main()
