"""The workloads at sizes that fill a data-centre GPU. `python gpu_workloads.py NAME` prints one as a motes job."""

import json
import sys
from typing import NamedTuple

from workloads import JOBS


class Size(NamedTuple):
    base: str  # the workload that has the model and the data
    filter_count: int
    particle_count: int


SIZES = {
    "sv-1k": Size("sv-small", 1, 1000),
    "sv-1m": Size("sv-large", 1, 2**20),
    "sv-16m": Size("sv-large", 1, 2**24),
    "sv-512x1k": Size("sv-batch", 512, 1024),
    "sv-8kx1k": Size("sv-batch", 8192, 1024),
    "sv-1kx8k": Size("sv-batch", 1024, 8192),
    "sir-64x4k": Size("sir-batch", 64, 4096),
    "sir-1kx4k": Size("sir-batch", 1024, 4096),
    "track-512k": Size("track-large", 1, 2**19),
    "track-8m": Size("track-large", 1, 2**23),
    "cholera-8x1k": Size("cholera-batch", 8, 1024),
    "cholera-1296x5k": Size("cholera-batch", 1296, 5000),
    "measles-1296x5k": Size("measles-batch", 1296, 5000),
    "smc2-512x256": Size("sv-smc2", 512, 256),
    "smc2-4kx1k": Size("sv-smc2", 4096, 1024),
}


def build_job(size: Size) -> dict:
    """The base workload's job at this size. A batch repeats its vectors."""
    job = {**JOBS[size.base], "particles": size.particle_count}
    count = size.filter_count
    if job["task"] == "fit":
        job["parameter_particles"] = count
    if "batch" in job:
        job["batch"] = {name: (values * count)[:count] for name, values in job["batch"].items()}
    return job


if __name__ == "__main__":
    print(json.dumps(build_job(SIZES[sys.argv[1]])))
