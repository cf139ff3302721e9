"""Particle filters, likelihoods and fits for state-space models.

The tasks run on a private server that starts on first use, or on the one given to `connect`.
"""

from ._client import Client, connect, disconnect
from ._client import default as _default
from ._errors import DataError, Error, JobError, ModelError, MotesWarning, ServerError
from ._likelihood import Likelihood
from ._plot import Plot
from ._result import Result

filter = _default.filter
likelihood = _default.likelihood
fit = _default.fit
smooth = _default.smooth
forecast = _default.forecast
simulate = _default.simulate

__all__ = [
    "Client",
    "DataError",
    "Error",
    "JobError",
    "Likelihood",
    "ModelError",
    "MotesWarning",
    "Plot",
    "Result",
    "ServerError",
    "connect",
    "disconnect",
    "filter",
    "fit",
    "forecast",
    "likelihood",
    "simulate",
    "smooth",
]
