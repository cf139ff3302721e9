"""A hand-written float32 bootstrap filter in JAX. Needs only jax, numpy, common.py and data/."""

import sys

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jax import lax
from jax.scipy.special import gammaln

import common as c

# What --tune chooses among. chunk: filters vmapped together (0: all of a device's share).
CHOICES = {
    "resampler": ("counts", "searchsorted"),
    "prng": ("threefry2x32", "threefry4x32", "philox4x32", "philox2x32"),
    "binomial": ("inversion", "jax"),
    "chunk": (0, 1, 4, 16),
}
CPU_BEST = {"resampler": "counts", "prng": "philox2x32", "binomial": "inversion", "chunk": 4}


def cumsum(x):
    """Prefix sum; on the CPU a triangular product per block of 32 beats jnp.cumsum."""
    if jax.default_backend() != "cpu" or x.size <= 32:
        return jnp.cumsum(x)
    blocks = jnp.pad(x, (0, -x.size % 32)).reshape(-1, 32) @ jnp.triu(jnp.ones((32, 32)))
    totals = blocks[:, -1]
    return (blocks + (cumsum(totals) - totals)[:, None]).ravel()[: x.size]


def counts(u, cdf):
    """O(N) systematic resampling: mark where each particle's offspring end, then count the marks."""
    n = cdf.size
    ends = jnp.clip(jnp.ceil(cdf * (n / cdf[-1]) - u), 0, n).astype(jnp.int32)
    marks = jnp.zeros(n + 1).at[ends].add(1.0, mode="promise_in_bounds")
    return cumsum(marks[:n]).astype(jnp.int32)


def searchsorted(u, cdf):
    n = cdf.size
    method = "scan" if jax.default_backend() == "cpu" else "scan_unrolled"
    return jnp.searchsorted(cdf, (jnp.arange(n) + u) * (cdf[-1] / n), side="right", method=method)


def binomial_inversion(key, n, rate):
    """Binomial(n, 1 - exp(-rate)) by summing the pmf, 16 terms a pass. Needs n * rate < 120."""
    shift = 40.0  # keeps the first term clear of float32 underflow
    odds = jnp.expm1(rate)

    def terms(state):
        k, pmf, left, draw = state
        for _ in range(16):
            left = left - pmf
            draw = draw + (left > 0)
            pmf = pmf * (odds * (n - k) * (1 / (k + 1)))
            k = k + 1
        # Drop what rounding leaves of the uniform once the tail is spent.
        return k, pmf, jnp.where((k > n * rate) & (pmf < 1e-8 * np.exp(shift)), 0, left), draw

    start = 0.0, jnp.exp(shift - n * rate), jr.uniform(key, n.shape) * np.exp(shift), jnp.zeros_like(n)
    return jnp.minimum(lax.while_loop(lambda state: (state[2] > 0).any(), terms, start)[3], n)


def binomial_jax(key, n, rate):
    return jr.binomial(key, n, -jnp.expm1(-rate))


# A model is (initial, move, log-weight) over a tuple of state columns.
def sv(theta, n, _):
    mu, rho, sigma = theta
    return (
        lambda key: (mu + sigma / jnp.sqrt(1 - rho**2) * jr.normal(key, (n,)),),
        lambda key, x: (mu + rho * (x - mu) + sigma * jr.normal(key, (n,)),),
        lambda y, x: -0.5 * (x + y[0] ** 2 * jnp.exp(-x)) - c.HALF_LOG_2PI,
    )


def sir(theta, n, options):
    beta, gamma, rho = theta
    binomial = binomial_inversion if options["binomial"] == "inversion" else binomial_jax

    def substep(state, keys):
        s, i = state
        infections = binomial(keys[0], s, beta * c.DT / c.POPULATION * i)
        return (s - infections, i + infections - binomial(keys[1], i, gamma * c.DT)), None

    return (
        lambda key: (jnp.full(n, c.POPULATION - 1.0), jnp.ones(n)),
        lambda key, *state: lax.scan(substep, state, jr.split(key, (c.SUBSTEPS, 2)))[0],
        lambda y, s, i: y[0] * jnp.log(rho * i + 0.1) - (rho * i + 0.1) - gammaln(y[0] + 1),
    )


def track(_theta, n, _options):
    def initial(key):
        return tuple(
            m + s * jr.normal(k, (n,)) for m, s, k in zip(c.TRACK_MEAN, c.TRACK_SD, jr.split(key, 4), strict=True)
        )

    def move(key, px, py, vx, vy):
        ax, ay = (c.VELOCITY_SD * jr.normal(k, (n,)) for k in jr.split(key))
        return px + vx, py + vy, vx + ax, vy + ay

    def log_weight(y, px, py, *_):
        r = (y[0] - jnp.sqrt(px * px + py * py)) / c.RANGE_SD
        b = (y[1] - jnp.arctan2(py, px)) / c.BEARING_SD
        return -0.5 * (r * r + b * b) - (2 * c.HALF_LOG_2PI + np.log(c.RANGE_SD * c.BEARING_SD))

    return initial, move, log_weight


def build(work, options):
    n = work.particles
    model = {"sv": sv, "sir": sir, "track": track}[work.model]
    resample = counts if options["resampler"] == "counts" else searchsorted

    def one_filter(key, theta, ys):
        initial, move, log_weight = model(theta, n, options)

        def step(state, inputs):
            key, u, y = inputs
            state = move(key, *state)
            log_w = log_weight(y, *state)
            top = log_w.max()
            cdf = cumsum(jnp.exp(log_w - top))
            parents = jnp.minimum(resample(u, cdf), n - 1)
            return tuple(x.at[parents].get(mode="promise_in_bounds") for x in state), top + jnp.log(cdf[-1] / n)

        keys = jr.split(key, len(ys) + 2)
        return lax.scan(step, initial(keys[0]), (keys[2:], jr.uniform(keys[1], (len(ys),)), ys))[1].sum()

    def share(seed, thetas, ys):
        key = jr.key(seed, impl=options["prng"])
        if len(thetas) == 1:
            return one_filter(key, thetas[0], ys)
        batch = jr.split(key, len(thetas)), thetas
        return lax.map(lambda a: one_filter(*a, ys), batch, batch_size=options["chunk"] or len(thetas))

    compiled = jax.jit(share)
    devices = jax.devices() if jax.default_backend() == "cpu" else jax.devices()[:1]
    parts = [part for part in np.array_split(work.thetas, len(devices)) if len(part)]
    inputs = [jax.device_put((np.float32(p), np.float32(work.ys)), d) for p, d in zip(parts, devices, strict=False)]

    def run(seed):
        pending = [compiled(seed * len(inputs) + i, *arrays) for i, arrays in enumerate(inputs)]
        return {"log_likelihood": np.hstack([np.asarray(p) for p in pending]).mean(dtype=float)}

    return run


def has_prng(name):
    try:
        jr.key(0, impl=name)
    except ValueError:
        return False
    return True


def tune(work, options, repeats):
    """Vary one option at a time, keep whatever is faster, and log each trial to stderr."""

    def trial(options):
        seconds = c.measure(build(work, options), repeats)["seconds"]
        print(f"{seconds:.5f} s {options}", file=sys.stderr)
        return seconds

    applies = {"binomial": work.model == "sir", "chunk": len(work.thetas) > 1 and jax.default_backend() == "cpu"}
    best = trial(options)
    for name, values in CHOICES.items():
        if not applies.get(name, True):
            continue
        for value in [v for v in values if v != options[name] and (name != "prng" or has_prng(v))]:
            if (seconds := trial({**options, name: value})) < best:
                best, options = seconds, {**options, name: value}
    return options


def main():
    parser = c.parser(__doc__, [name for name in c.PORTABLE if name != "sv-smc2"])
    parser.add_argument("--tune", action="store_true", help="search for the fastest options")
    args = parser.parse_args()
    work = c.load(args.workload)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", c.CORES)  # a batch is shared out, one device a core
    options = dict(CPU_BEST)
    if not has_prng(options["prng"]):
        options["prng"] = "threefry2x32"
    if args.tune:
        options = tune(work, options, args.repeats)
        jax.clear_caches()
    result = c.measure(build(work, options), args.repeats)
    c.report("jax", jax.__version__, work, result, device=jax.devices()[0].device_kind, options=options)


if __name__ == "__main__":
    main()
