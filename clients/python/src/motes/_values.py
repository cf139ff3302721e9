"""Python's, numpy's and pandas' values as JSON, and JSON's lists as arrays."""

import datetime
import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np


def to_json(value: Any) -> Any:
    """What has no place in JSON becomes text, for the server to refuse if the job needs it."""
    if value is None or isinstance(value, str | bool | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, Mapping):
        return {str(name): to_json(each) for name, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [to_json(each) for each in value]
    if isinstance(value, datetime.date):
        # pandas' missing time is a date too, and differs from itself.
        return value.isoformat() if value == value else None
    if isinstance(value, datetime.timedelta):
        return value / datetime.timedelta(days=1)
    if hasattr(value, "__array__"):
        return _array_to_json(np.asanyarray(value))
    return to_json(float(value)) if isinstance(value, numbers.Real) else str(value)


def _array_to_json(array: np.ndarray[Any, Any]) -> Any:
    if isinstance(array, np.ma.MaskedArray):
        # Its list has None for what is masked.
        return to_json(array.tolist())
    if array.dtype.kind == "M":
        whole_days = (array == array.astype("datetime64[D]")).all()
        return np.datetime_as_string(array, unit="D" if whole_days else "us").tolist()
    if array.dtype.kind == "m":
        return to_json(array / np.timedelta64(1, "D"))
    if array.dtype.kind in "biu" or (array.dtype.kind == "f" and np.isfinite(array).all()):
        return array.tolist()
    return to_json(array.tolist()) if array.ndim or array.dtype.kind != "O" else str(array.item())


def from_json(value: Any) -> Any:
    """Lists of numbers become arrays, with NaN for null and minus infinity for "-inf"."""
    if isinstance(value, dict):
        return {name: from_json(each) for name, each in value.items()}
    if not isinstance(value, list):
        return -math.inf if value == "-inf" else value
    try:
        array = np.array(value)
        return array if array.dtype.kind in "bif" else np.array(value, dtype=float)
    except (TypeError, ValueError):
        # A list of something else.
        return value
