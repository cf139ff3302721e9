"""The seconds from giving a job to having its result, through each way in."""

import json
import os
import subprocess
import time
import warnings
from collections.abc import Callable
from http.client import HTTPConnection

import numpy as np

import motes
from library import driver
from models import Job

REPEATS = 5
ENOUGH = 0.05  # seconds, after which a job is not repeated


def quickest(once: Callable[[], float]) -> float:
    times: list[float] = []
    while len(times) < REPEATS and sum(times) < ENOUGH:
        times.append(once())
    return min(times)


def clocked(action: Callable[[], object]) -> float:
    def once() -> float:
        start = time.perf_counter()
        action()
        return time.perf_counter() - start

    return quickest(once)


class Interfaces:
    """Its server ends with this process, as the Python package's own does."""

    def __init__(self, program: str) -> None:
        self.program, self.driver = program, driver.find(program)
        os.environ["MOTES_BINARY"] = program
        warnings.simplefilter("ignore", motes.MotesWarning)
        serve = [program, "serve", "--temporary", "--listen=127.0.0.1:0", "--log-level=off"]
        self.server = subprocess.Popen(serve, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert self.server.stdout
        self.address = self.server.stdout.readline().split("//")[-1].strip()
        # The package starts its server on first use.
        motes.simulate("state x; initial { x = 0 }", None, steps=1)

    def library(self, job: Job) -> float:
        def once() -> float:
            timing = driver.time_job(self.driver, job, 1)
            return timing.prepare + timing.run

        return quickest(once)

    def command_line(self, job: Job) -> tuple[float, float]:
        """Seconds and peak megabytes. GNU time gives the latter, since a child of Python starts with Python's peak."""
        text, peaks = json.dumps(job).encode(), []

        def run() -> None:
            done = subprocess.run(["time", "-f", "%M", self.program, "run", "-"], input=text, capture_output=True)
            if done.returncode:
                raise driver.JobError(done.stdout.decode())
            peaks.append(int(done.stderr.split()[-1]) * 1024 / 1e6)

        return clocked(run), min(peaks)

    def http(self, job: Job) -> float:
        connection, text, replies = HTTPConnection(self.address), json.dumps(job).encode(), []

        def run() -> None:
            connection.request("POST", "/v1/jobs?wait=60", text, {"Content-Type": "application/json"})
            replies.append(connection.getresponse().read())

        seconds = clocked(run)
        connection.close()
        record = json.loads(replies[-1])
        if "result" not in record:
            raise driver.JobError(f"over HTTP: {record.get('error') or record['status']}")
        return seconds

    def python(self, job: Job) -> float:
        fields = {**job, "data": {name: np.array(column) for name, column in job["data"].items()}}
        task = getattr(motes, fields.pop("task"))
        try:
            return clocked(lambda: task(**fields, progress=False))
        except motes.Error as error:
            raise driver.JobError(f"from Python: {error}") from error
