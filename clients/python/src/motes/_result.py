"""The result of a task."""

import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _frames, _values
from ._plot import Plot

if TYPE_CHECKING:
    import pandas


def _field(name: str, value: Any) -> Any:
    if name == "dates":
        return np.array(value, dtype="datetime64")
    # These are lists even when they are empty.
    return value if name in ("warnings", "failures") else _values.from_json(value)


class Result(Mapping[str, Any]):
    """The fields of a result, by key or as attributes, with numpy arrays for its lists of numbers."""

    def __init__(self, json: dict[str, Any], job: dict[str, Any], id: str | None = None) -> None:
        self.json = json
        """The result as the server sent it."""
        self.job = job
        """The job as it was sent."""
        self.id = id
        """The job's id, if the server still has it."""
        self._fields = {name: _field(name, value) for name, value in json.items()}

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __getattr__(self, name: str) -> Any:
        # Unpickling asks for attributes before there are any.
        fields = self.__dict__.get("_fields", {})
        if name not in fields:
            raise AttributeError(f"the result has no `{name}`; it has {', '.join(fields)}")
        return fields[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def __eq__(self, other: object) -> bool:
        """Whether all but `run` is the same."""
        return isinstance(other, Result) and {**self.json, "run": None} == {**other.json, "run": None}

    def __repr__(self) -> str:
        numbers = [f"{name}={value:.8g}" for name, value in self.items() if isinstance(value, float)]
        rest = [name for name, value in self.items() if not isinstance(value, float)]
        return f"<motes.Result of {self.job['task']}: {', '.join(numbers + rest)}>"

    def to_pandas(self, part: str | None = None) -> "pandas.DataFrame":
        """The main part of the result as a table, or the one named, such as `posterior` or `paths`."""
        return _frames.to_pandas(self, part)

    def to_arviz(self) -> Any:
        """A fit's draws by chain: an `InferenceData`, or from ArviZ 1.0 on a `DataTree`."""
        return _frames.to_arviz(self)

    def plot(self, path: str | os.PathLike[str] | None = None) -> Plot:
        """The plots of the web page, which a notebook shows inline. With `path`, also saves them as an HTML file."""
        plot = Plot.of(self.json, self.job)
        if path is not None:
            plot.save(path)
        return plot
