"""Frames, arrays and files as the tables of a job. Reading what is in them is left to the server."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np

from . import _indexes
from ._errors import DataError
from ._model import Declarations
from ._result import Result
from ._values import to_json

BY_TIME = ("data", "inputs")
BY_PARAMETER = ("batch", "parameter_draws")


def read(field: str, table: Any, model: Declarations) -> Any:
    """The text of a table, a JSON object of columns, or a list of records."""
    if isinstance(table, Result):
        return _draws(field, table.json, model)
    if isinstance(table, str) and "\n" in table:
        return table
    if isinstance(table, str | os.PathLike):
        return _file(field, Path(table).expanduser(), model)
    if isinstance(table, Mapping):
        return to_json(_indexes.join_columns(field, table) if field in BY_TIME else table)
    if isinstance(table, list) and table and isinstance(table[0], Mapping):
        return to_json(table)
    if hasattr(table, "collect"):
        raise DataError(f"`{field}` is a lazy frame: call its collect() first", "invalid_data")
    table = _indexes.transpose_rows_first(field, table)
    names = table.columns if hasattr(table, "columns") else getattr(getattr(table, "dtype", None), "names", None)
    columns = _unnamed(field, table, model) if names is None else {name: table[name] for name in names}
    return to_json(_indexes.add_index_columns(_indexes.get_index(table), columns) if field in BY_TIME else columns)


def _draws(field: str, result: Mapping[str, Any], model: Declarations) -> Any:
    if field not in BY_PARAMETER:
        raise DataError(f"`{field}` is a result, and must be a table", "invalid_data")
    if "draws" in result:
        return result["draws"]
    if "estimate" in result:
        # It has the outputs of the parameters too.
        parameters = {element.partition("[")[0] for element in model.elements("parameters")}
        return {name: [value] for name, value in result["estimate"].items() if name.partition("[")[0] in parameters}
    raise DataError(f"`{field}` is a result with no draws; give that of a fit", "invalid_data")


def _file(field: str, path: Path, model: Declarations) -> Any:
    content = path.read_bytes()
    if path.suffix.lower() == ".json":
        try:
            saved = json.loads(content)
        except ValueError as error:
            raise DataError(f"`{path}` is not valid JSON: {error}", "invalid_data") from None
        return (
            _draws(field, saved, model)
            if isinstance(saved, dict) and isinstance(saved.get("run"), dict)
            else to_json(saved)
        )
    # A workbook has zero bytes, and so has UTF-16.
    if content.isascii() and b"\0" not in content:
        return content.decode()
    wanted = model.headers("time", "inputs", "observations") if field in BY_TIME else model.headers("parameters")
    route = f"/v1/convert?{urlencode([('column', header) for header in wanted])}"
    reply = model.server.request("POST", route, content, {"Content-Type": "application/octet-stream"})
    return json.loads(reply.data)["csv"]


def _unnamed(field: str, table: Any, model: Declarations) -> dict[str, Any]:
    """An array or a series: a row for each time, and the observations in the model's order."""
    values = np.asanyarray(table)
    if field != "data" or values.ndim == 0:
        message = f"`{field}` must be a frame, a dict of columns or a path, but its type is {type(table).__name__}"
        raise DataError(message, "invalid_data")
    headers, width = model.headers("observations"), int(np.prod(values.shape[1:]))
    if width != len(headers):
        message = f"`data` has the shape {values.shape}, so {width} to a row, but the model observes {headers}"
        raise DataError(f"{message}; a dict or a frame can name its columns", "invalid_data")
    return dict(zip(headers, values.reshape(len(values), width).T, strict=True))
