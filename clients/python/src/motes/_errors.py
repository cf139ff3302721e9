"""The exceptions, and which of the server's codes each stands for."""

from collections.abc import Mapping


class Error(Exception):
    """What went wrong: `message` names the cause, and `code` is the server's, such as `invalid_operation`."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message, code)
        self.message, self.code = message, code

    def __str__(self) -> str:
        return self.message


class ModelError(Error, ValueError):
    """The model's text has a mistake."""


class DataError(Error, ValueError):
    """A table cannot be read, or does not fit the model."""


class JobError(Error, ValueError):
    """A field is unknown, absent or out of range."""


class ServerError(Error):
    """The server cannot be started or reached, or does not let us in."""


class MotesWarning(UserWarning):
    """One of a result's `warnings`."""


_KINDS: dict[str, type[Error]] = {
    "invalid_model": ModelError,
    "invalid_data": DataError,
    "invalid_job": JobError,
    **dict.fromkeys(["unauthorized", "forbidden", "queue_full", "unavailable"], ServerError),
}


def from_json(error: Mapping[str, str]) -> Error:
    return _KINDS.get(error["code"], Error)(error["message"], error["code"])
