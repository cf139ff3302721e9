"""Times one peer on one workload of `gpu_workloads.py`, on JAX's first GPU, and prints one JSON line."""

import argparse
import json
import tempfile
from pathlib import Path

import jax
import numpy as np

import common
import jax_peer
from gpu_workloads import SIZES, Size

REPEAT_COUNT = 3


def load_workload(size: Size) -> common.Workload:
    workload = common.load(size.base)
    workload.particles = size.particle_count
    workload.thetas = workload.thetas[np.arange(size.filter_count) % len(workload.thetas)]
    return workload


def time_jax(size: Size, cache: Path) -> dict:
    """The options are tuned on the first size of each base workload that `cache` sees."""
    workload = load_workload(size)
    options_path = cache / f"{size.base}.json"
    if not options_path.exists():
        defaults = {**jax_peer.CPU_BEST, "chunk": 0, "prng": "threefry2x32"}
        options_path.write_text(json.dumps(jax_peer.tune(workload, defaults, REPEAT_COUNT)))
        jax.clear_caches()
    return common.measure(jax_peer.build(workload, json.loads(options_path.read_text())), REPEAT_COUNT)


def time_pypomp(size: Size, _cache: Path) -> dict:
    import pypomp_peer

    return common.measure(pypomp_peer.filters(load_workload(size), chunk_size=size.filter_count), REPEAT_COUNT)


def time_smcx(size: Size, cache: Path) -> dict:
    import smcx_peer

    common.SMC2_THETAS = size.filter_count
    if not jax_peer.has_prng(smcx_peer.PRNG):
        smcx_peer.PRNG = "threefry2x32"
    # smcx.smc2 compiles on every call; the cache keeps that out of the warm run.
    jax.config.update("jax_compilation_cache_dir", tempfile.mkdtemp(dir=cache))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    return common.measure(smcx_peer.smc2(load_workload(size)), 1)


def main() -> None:
    timers = {"jax": time_jax, "pypomp": time_pypomp, "smcx": time_smcx}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=list(timers))
    parser.add_argument("workload", choices=list(SIZES))
    parser.add_argument("cache", type=Path, help="a directory for tuned options and compiled programs")
    args = parser.parse_args()
    if jax.default_backend() != "gpu":
        parser.error(f"JAX has no GPU; its back end is {jax.default_backend()}")
    print(json.dumps(timers[args.peer](SIZES[args.workload], args.cache)))


if __name__ == "__main__":
    main()
