"""The log-likelihood as a function of parameter vectors, for optimisers and samplers."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _client, _job
from ._errors import JobError
from ._job import Model, Table
from ._model import Declarations
from ._result import Result
from ._values import to_json


class Likelihood:
    """Maps a parameter vector to its log-likelihood, or an array with a vector in each row to an array of them.

    `names` orders a vector's numbers. By default they are the parameters that `params` leaves unset, in the model's
    order, with an array by its elements (`b[0]`, `b[1]`). Other arguments are fields of a `likelihood` job.

    With no `seed`, each value has new random numbers, as pseudo-marginal samplers need. With one, a value depends on
    its vector alone, as optimisers need. A vector whose filter fails gets minus infinity, and `last.failures` says why.
    """

    def __init__(
        self,
        model: Model,
        data: Table,
        names: Sequence[str] | None = None,
        *,
        client: _client.Client | None = None,
        **fields: Any,
    ) -> None:
        if "batch" in fields:
            raise TypeError("the vectors are given in each call, so `batch` cannot be")
        if fields.get("seed") is not None:
            # The automatic precision depends on the batch, and finite differences need the digits.
            fields = {"common_random_numbers": True, "precision": "f64", **fields}
        # A later `connect` does not move it.
        self._client = copy.copy(client or _client.default)
        server = self._client._server()
        self._job = _job.build(server, "likelihood", model, {"data": data, **fields})
        # The data is encoded once, and each call appends its batch.
        self._opening = _job.encode(self._job).removesuffix(b"}") + b',"batch":'
        if names is None:
            fixed = {name.replace(" ", "") for name in self._job.get("params", {})}
            declared = Declarations(server, self._job).elements("parameters")
            names = [name for name in declared if not fixed & {name, name.partition("[")[0]}]
        self.names = (names,) if isinstance(names, str) else tuple(names)
        """What each number of a vector is."""
        if not self.names or len(set(self.names)) < len(self.names):
            raise JobError(f"a likelihood needs one or more different parameters, and has {self.names}", "invalid_job")
        self.last: Result | None = None
        """The result of the latest call."""

    def __call__(self, vectors: ArrayLike) -> float | NDArray[np.float64]:
        array = np.atleast_1d(np.asarray(vectors, dtype=float))
        if array.shape[-1] != len(self.names):
            message = f"the last axis must hold {', '.join(self.names)}, but the shape is {array.shape}"
            raise JobError(message, "invalid_job")
        if array.size == 0:
            return np.empty(array.shape[:-1])
        batch = to_json(dict(zip(self.names, array.reshape(-1, len(self.names)).T, strict=True)))
        record = self._client._server().run(self._opening + _job.encode(batch) + b"}", keep=False, progress=False)
        self.last = result = Result(record["result"], {**self._job, "batch": batch})
        values: NDArray[np.float64] = result["log_likelihood"].reshape(array.shape[:-1])
        return values if values.ndim else float(values)

    def __repr__(self) -> str:
        return f"<motes.Likelihood of {', '.join(self.names)}>"
