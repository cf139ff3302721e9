"""A job from the arguments of a call. Fields pass through by name, and the server checks them."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from numpy.typing import ArrayLike

from . import _tables
from ._errors import JobError
from ._model import Declarations
from ._result import Result
from ._server import Server
from ._values import to_json


class Frame(Protocol):
    """Of pandas or of polars."""

    @property
    def columns(self) -> Any: ...


Model: TypeAlias = str | os.PathLike[str]
Table: TypeAlias = Frame | Mapping[str, Any] | ArrayLike | str | os.PathLike[str]


def _text(model: Model) -> str:
    # Every model has a block in braces.
    if isinstance(model, str) and ("{" in model or "\n" in model):
        return model
    # Bytes of another encoding can only be in a comment, or in a mistake that the server will point to.
    return Path(model).expanduser().read_text(encoding="utf-8-sig", errors="replace")


def _field(name: str, value: Any) -> Any:
    if name == "resume" and isinstance(value, Result):
        if not value.job.get("checkpoint"):
            raise JobError("`resume` is a result with no checkpoint: run it with `checkpoint=True`", "invalid_job")
        return value.id
    # A row of a frame, such as one draw.
    return to_json(value.to_dict() if name in ("params", "start") and hasattr(value, "to_dict") else value)


def build(server: Server, task: str, model: Model, fields: Mapping[str, Any]) -> dict[str, Any]:
    """A field that is None is left out."""
    if "task" in fields:
        raise TypeError("the function names the task, so `task` cannot be given")
    given = {name: value for name, value in fields.items() if value is not None}
    tables = {name: given.pop(name) for name in _tables.BY_TIME + _tables.BY_PARAMETER if name in given}
    job = {"task": task, "model": _text(model), **{name: _field(name, value) for name, value in given.items()}}
    declarations = Declarations(server, job)
    return job | {name: _tables.read(name, table, declarations) for name, table in tables.items()}


def encode(fields: Mapping[str, Any]) -> bytes:
    return json.dumps(fields, separators=(",", ":"), allow_nan=False).encode()
