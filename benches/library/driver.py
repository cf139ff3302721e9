"""Runs `time_job.rs`, which times a job through the library."""

import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Timing:
    """Median seconds, and the job's result."""

    prepare: float
    run: float
    result: dict[str, Any]


class JobError(Exception):
    pass


def find(motes: str) -> Path:
    """The program that `MOTES_TIME_JOB` names, or else the one that cargo builds beside `motes`."""
    path = Path(os.environ.get("MOTES_TIME_JOB") or Path(motes).parent / "examples" / "time_job")
    if not path.is_file():
        sys.exit(f"{path} is missing: run `cargo build --release --example time_job`, or set MOTES_TIME_JOB")
    return path.resolve()


def time_job(program: Path, job: dict[str, Any], repeats: int, variables: dict[str, str] | None = None) -> Timing:
    environment = {**os.environ, **(variables or {})}
    done = subprocess.run(
        [program, str(repeats)], input=json.dumps(job), capture_output=True, text=True, env=environment
    )
    if done.returncode:
        raise JobError(done.stderr.strip())
    found = json.loads(done.stdout)
    return Timing(statistics.median(found["prepare"]), statistics.median(found["run"]), found["result"])
