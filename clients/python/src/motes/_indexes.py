"""The times that pandas and xarray keep in an index, as columns of a table."""

import functools
from collections.abc import Mapping
from typing import Any

from ._errors import DataError
from ._values import to_json

# Values of pandas' `Index.inferred_type`.
_TEMPORAL_TYPES = ("datetime64", "datetime", "date", "timedelta64", "timedelta")


def _is_time_name(name: Any) -> bool:
    return str(name).lower() == "time"


def _list_levels(index: Any) -> list[Any]:
    """Returns the levels of a pandas index, with each period as its first instant."""
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    return [level.to_timestamp() if hasattr(level, "to_timestamp") else level for level in levels]


def _is_temporal(level: Any) -> bool:
    # xarray's index for other calendars has a `calendar`, and no inferred type of its own.
    return level.inferred_type in _TEMPORAL_TYPES or hasattr(level, "calendar")


def is_xarray(value: Any) -> bool:
    return hasattr(value, "dims") and hasattr(value, "coords")


def _find_row_dimension(field: str, labelled: Any) -> Any:
    """Returns the dimension of a Dataset or a DataArray along which time passes, or else its first."""
    coordinates = {name: coordinate for name, coordinate in labelled.coords.items() if coordinate.ndim == 1}
    named = [coordinate.dims[0] for name, coordinate in coordinates.items() if _is_time_name(name)]
    named += filter(_is_time_name, labelled.dims)
    if named:
        return named[0]
    temporal = [name for name in labelled.dims if name in labelled.indexes and _is_temporal(labelled.indexes[name])]
    if len(temporal) > 1:
        raise DataError(f"`{field}` has times along each of the dimensions {temporal}; name one `time`", "invalid_data")
    return next(iter(temporal or labelled.dims), None)


def transpose_rows_first(field: str, value: Any) -> Any:
    """Moves the time dimension of a DataArray to the front. Any other `value` is returned as it is."""
    return value.transpose(_find_row_dimension(field, value), ...) if is_xarray(value) and value.ndim else value


def get_index(value: Any) -> Any:
    """Returns the pandas index of the first axis of `value` if it has a name or holds times, and otherwise None."""
    if is_xarray(value):
        coordinates = {name: each for name, each in value.coords.items() if each.ndim and each.dims == value.dims[:1]}
        name = next(filter(_is_time_name, coordinates), value.dims[0] if value.ndim else None)
        return coordinates[name].variable.to_index().set_names(name) if name in coordinates else None
    index = getattr(value, "index", None)
    if not hasattr(index, "nlevels"):
        return None
    return index if any(level.name is not None or _is_temporal(level) for level in _list_levels(index)) else None


def add_index_columns(index: Any, columns: Mapping[Any, Any]) -> dict[Any, Any]:
    """Adds each named level of `index`. Its one level of dates or durations is also `time`, unless a column is."""
    levels = [] if index is None else _list_levels(index)
    table = {level.name: level for level in levels if level.name is not None} | dict(columns)
    temporal = list(filter(_is_temporal, levels))
    if len(temporal) == 1 and not any(map(_is_time_name, table)):
        table["time"] = temporal[0]
    return table


def join_columns(field: str, mapping: Any) -> dict[Any, Any]:
    """Returns the columns of a dict or a Dataset with their times. Different indexes are joined on their union."""
    if is_xarray(mapping):
        dimension = _find_row_dimension(field, mapping)
        variables = [name for name, variable in mapping.variables.items() if dimension in variable.dims]
        return add_index_columns(
            mapping.indexes.get(dimension), {name: mapping[name].transpose(dimension, ...) for name in variables}
        )

    columns = {name: transpose_rows_first(field, column) for name, column in mapping.items()}
    indexes = {name: index for name, column in columns.items() if (index := get_index(column)) is not None}
    if not indexes or any(map(_is_time_name, columns)):
        return columns
    first_index = next(iter(indexes.values()))
    if all(index.equals(first_index) for index in indexes.values()):
        return add_index_columns(first_index, columns)

    _check_joinable(field, columns, indexes)
    union = functools.reduce(lambda first, second: first.union(second), indexes.values())
    aligned = {}
    for name, index in indexes.items():
        rows = to_json(columns[name])
        aligned[name] = [rows[row] if row >= 0 else None for row in index.get_indexer(union)]
    return add_index_columns(union, aligned)


def _check_joinable(field: str, columns: Mapping[Any, Any], indexes: Mapping[Any, Any]) -> None:
    prefix = f"the series of `{field}` have different indexes and must be joined, but"
    for name in columns:
        if name not in indexes:
            raise DataError(f"{prefix} `{name}` has no index of times; give it one", "invalid_data")
        if not indexes[name].is_unique:
            raise DataError(f"{prefix} the index of `{name}` repeats a value; give one frame instead", "invalid_data")
    kinds = {(index.inferred_type, getattr(index, "tz", None) is None) for index in indexes.values()}
    if len(kinds) > 1:
        types = ", ".join(f"`{name}` has {index.dtype}" for name, index in indexes.items())
        raise DataError(f"{prefix} their types differ: {types}", "invalid_data")
