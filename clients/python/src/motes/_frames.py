"""A result for pandas and for ArviZ, which are imported only when they are asked for."""

import importlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas

Fields = Mapping[str, Any]

_BANDS = ("smoothed", "forecast", "filtered", "predicted")
# The first that a result has is its main part.
_PARTS = ("draws", "estimate", "traces", "simulated", *_BANDS, "paths", "history", "posterior", "log_likelihood")


def _imported(package: str) -> Any:
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as error:
        raise ImportError(f"to_{package}() needs {package}: pip install {package}") from error


def _statistics(summary: Fields) -> Iterator[tuple[str, Any]]:
    for name, value in summary.items():
        if name == "quantiles":
            yield from ((f"q{level}", each) for level, each in value.items())
        elif name != "autocorrelation":
            yield name, value


def _elements(draws: Fields) -> Iterator[tuple[str, Any]]:
    for name, values in draws.items():
        for index in np.ndindex(values.shape[1:]):
            yield f"{name}[{','.join(map(str, index))}]" if index else name, values[(slice(None), *index)]


def _by_row(result: Fields, part: str) -> dict[str, Any]:
    """With the headers of the server's `result.csv`."""
    bands = [*result[part].items(), *(result.get("predicted", {}).items() if part == "filtered" else [])]
    columns = {f"{name}_{key}": values for name, band in bands for key, values in _statistics(band)}
    if part == "filtered":
        rest = {"ess": "ess", "log_likelihood_increment": "log_likelihood_increments"}
        columns |= {header: result[name] for header, name in rest.items() if name in result}
    return columns


def to_pandas(result: Fields, part: str | None) -> "pandas.DataFrame":
    _imported("pandas")
    import pandas as pd

    parts = [name for name in _PARTS if name in result]
    part = part or parts[0]
    if part not in parts:
        raise ValueError(f"the result has no table `{part}`; it has {', '.join(parts)}")
    values, time = result[part], pd.Index(result.get("dates", result.get("time", [])), name="time")
    if part in _BANDS:
        return pd.DataFrame(_by_row(result, part), index=time)
    if part == "history":
        return pd.DataFrame(values, index=time)
    if part == "draws":
        return pd.DataFrame(dict(_elements(values)))
    if part == "estimate":
        best = {**values, "log_likelihood": result["log_likelihood"]}
        return pd.DataFrame(dict(_elements({name: np.array([value]) for name, value in best.items()})))
    if part == "posterior":
        return pd.DataFrame.from_dict({name: dict(_statistics(each)) for name, each in values.items()}, orient="index")
    if part == "log_likelihood":
        return pd.DataFrame({name: np.atleast_1d(result[name]) for name in (part, f"{part}_se") if name in result})
    count, length = next(iter(values.values())).shape
    levels: dict[str, Any] = {"path": range(count), "time": time}
    if part == "traces":
        levels = {"start": range(count), "iteration": range(length)}
    index = pd.MultiIndex.from_product(list(levels.values()), names=list(levels))
    return pd.DataFrame({name: each.ravel() for name, each in values.items()}, index=index)


def to_arviz(result: Fields) -> Any:
    if "draws" not in result:
        raise ValueError("only a fit with `draws` can go to ArviZ")
    arviz, chains = _imported("arviz"), result.get("chains", 1)
    posterior = {name: draws.reshape(chains, -1, *draws.shape[1:]) for name, draws in result["draws"].items()}
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(posterior=posterior)
    return arviz.from_dict({"posterior": posterior})
