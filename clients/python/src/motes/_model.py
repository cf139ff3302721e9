"""What the server says that a model declares."""

import itertools
import json
import re
from functools import cached_property
from typing import Any

from ._server import Server


def _elements(declaration: str) -> list[str]:
    """Those of `b[2]: int` are `b[0]` and `b[1]`."""
    name, *sizes = re.findall(r"\w+", declaration.partition(":")[0])
    indices = itertools.product(*(range(int(size)) for size in sizes))
    return [f"{name}[{','.join(map(str, index))}]" if index else name for index in indices]


class Declarations:
    """Most jobs need none of this, so the server is asked only on first use."""

    def __init__(self, server: Server, job: dict[str, Any]) -> None:
        self.server, self._job = server, job

    @cached_property
    def _description(self) -> Any:
        job = {name: self._job[name] for name in ("task", "model", "constants") if name in self._job}
        return json.loads(self.server.request("POST", "/v1/check", json.dumps(job).encode()).data)

    def elements(self, kind: str) -> list[str]:
        """The name of each number of the `parameters`, the `inputs` or the `observations`, in the model's order."""
        return [element for declaration in self._description[kind] for element in _elements(declaration)]

    def headers(self, *kinds: str) -> list[str]:
        """What a table calls them."""
        names = [name for kind in kinds for name in (["time"] if kind == "time" else self.elements(kind))]
        return [self._job.get("columns", {}).get(name, name) for name in names]
