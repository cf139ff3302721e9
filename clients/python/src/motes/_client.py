"""The tasks."""

import warnings
from typing import Any

from . import _job, _private
from ._errors import MotesWarning
from ._job import Model, Table
from ._result import Result
from ._server import Server


class Client:
    """Runs tasks on the server at `url`, or with no `url` on the private one.

    Each task takes the model (its text or its file), the data, and any other field of a job by its name.
    `progress=False` hides the bar. Ctrl-C cancels the job.
    """

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._remote = None if url is None else Server(url, token)

    def __repr__(self) -> str:
        return f"<motes.Client of {self._remote.url if self._remote else 'the private server'}>"

    def _server(self) -> Server:
        return self._remote or _private.server()

    def _run(self, task: str, model: Model, data: Table | None, progress: bool, fields: dict[str, Any]) -> Result:
        server = self._server()
        job = _job.build(server, task, model, {"data": data, **fields})
        # Nobody can look at the jobs of the private server later.
        keep = self._remote is not None or bool(job.get("checkpoint"))
        record = server.run(_job.encode(job), keep=keep, progress=progress)
        result = Result(record["result"], job, record["id"] if keep else None)
        for warning in result["warnings"]:
            warnings.warn(warning, MotesWarning, stacklevel=3)
        return result

    def filter(self, model: Model, data: Table, *, progress: bool = True, **fields: Any) -> Result:
        """The states at each row given the data so far (`filtered`), and the `log_likelihood`."""
        return self._run("filter", model, data, progress, fields)

    def likelihood(self, model: Model, data: Table, *, progress: bool = True, **fields: Any) -> Result:
        """The `log_likelihood` of `params`, or of each parameter vector of `batch`."""
        return self._run("likelihood", model, data, progress, fields)

    def fit(self, model: Model, data: Table, *, progress: bool = True, **fields: Any) -> Result:
        """The `posterior` and the `draws` of the parameters that `params` leaves unset."""
        return self._run("fit", model, data, progress, fields)

    def smooth(self, model: Model, data: Table, *, progress: bool = True, **fields: Any) -> Result:
        """The states at each row given all the data (`smoothed`)."""
        return self._run("smooth", model, data, progress, fields)

    def forecast(self, model: Model, data: Table, *, progress: bool = True, **fields: Any) -> Result:
        """The states and the observations for `horizon` rows after the last observed one (`forecast`)."""
        return self._run("forecast", model, data, progress, fields)

    def simulate(self, model: Model, data: Table | None = None, *, progress: bool = True, **fields: Any) -> Result:
        """Paths of the states and the observations (`simulated`), for `steps` rows or at the times of the data."""
        return self._run("simulate", model, data, progress, fields)


default = Client()


def connect(url: str, token: str | None = None) -> Client:
    """Sends later tasks to the server at `url`. The client that it returns stays with that server."""
    client = Client(url, token)
    client._server().check()
    default._remote = client._remote
    return client


def disconnect() -> None:
    """Sends later tasks to the private server again."""
    default._remote = None
