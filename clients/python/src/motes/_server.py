"""Runs a job on a server, over HTTP."""

import contextlib
import json
import os
import uuid
from typing import Any

import urllib3
from tqdm.auto import tqdm

from ._errors import Error, ServerError, from_json

Record = dict[str, Any]

_LOOK_SECONDS = 0.3
# Every job has an idempotency key, so every request can be repeated. Together these last for about 12 seconds.
_PATIENT = urllib3.Retry(
    total=6, backoff_factor=0.2, allowed_methods=None, status_forcelist=(502, 503, 504), raise_on_status=False
)
_ONCE_MORE = _PATIENT.new(total=1)


class Server:
    """A server at a fixed address. Threads and forked processes may share it."""

    def __init__(self, url: str, token: str | None, *, is_private: bool = False) -> None:
        if not url.startswith(("http://", "https://")):
            raise ValueError(f"the address must be like http://127.0.0.1:8080, but it is `{url}`")
        if token is not None and not (token.isascii() and token.isprintable()):
            raise ValueError("the token must be visible ASCII; has it a line break at its end?")
        self.url, self._token, self._is_private = url.rstrip("/"), token, is_private
        self._pools: dict[int, urllib3.PoolManager] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_pools": {}}

    def request(
        self,
        method: str,
        route: str,
        body: bytes | None = None,
        headers: dict[str, str] | None = None,
        *,
        is_patient: bool = False,
    ) -> urllib3.BaseHTTPResponse:
        # A forked child must not read from its parent's connections.
        pool = self._pools.get(os.getpid()) or self._pools.setdefault(os.getpid(), urllib3.PoolManager(maxsize=32))
        access = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        try:
            reply = pool.request(
                method,
                self.url + route,
                body=body,
                headers={"Content-Type": "application/json", **access, **(headers or {})},
                retries=_PATIENT if is_patient and not self._is_private else _ONCE_MORE,
                timeout=urllib3.Timeout(connect=10, read=300),
                redirect=False,
            )
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", error)
            hint = "; the private server may have run out of memory, and the next task starts another"
            message = f"{method} {self.url}{route} got no answer: {cause}{hint if self._is_private else ''}"
            raise ServerError(message, "unavailable") from None
        if reply.status < 300:
            return reply
        try:
            refusal = from_json(json.loads(reply.data)["error"])
        except (ValueError, KeyError, TypeError):
            message = f"{self.url} answered {reply.status} {reply.reason}; is it the address of a motes server?"
            refusal = ServerError(message, "unavailable")
        raise refusal

    def _record(self, method: str, route: str, body: bytes | None = None, **options: Any) -> Record:
        record: Record = json.loads(self.request(method, route, body, **options).data)
        return record

    def check(self) -> None:
        try:
            self._record("GET", "/v1/jobs?limit=1")
        except ValueError:
            raise ServerError(f"{self.url} is not a motes server", "unavailable") from None

    def run(self, job: bytes, *, keep: bool, progress: bool) -> Record:
        """The record of the job, which has succeeded. Unless it is to be kept, the server then no longer has it."""
        headers = {"Idempotency-Key": uuid.uuid4().hex, **({} if keep else {"Prefer": "transient"})}
        record = None
        try:
            reply = self.request("POST", f"/v1/jobs?wait={_LOOK_SECONDS}", job, headers, is_patient=True)
            record = json.loads(reply.data)
            record = self._follow(record, progress) if reply.status == 202 else record
        except Error:
            raise
        except BaseException:
            # Ctrl-C, or another signal's exception. If it came before the job's id, the key finds that.
            with contextlib.suppress(Error):
                record = record or self._record("POST", "/v1/jobs", job, headers=headers)
                self.request("POST", f"/v1/jobs/{record['id']}/cancel")
            raise
        if not keep and "Location" in reply.headers:
            # The result is worth more than a tidy server.
            with contextlib.suppress(Error):
                self.request("DELETE", f"/v1/jobs/{record['id']}")
        if record["status"] != "succeeded":
            raise from_json(record["error"])
        return record

    def _follow(self, record: Record, progress: bool) -> Record:
        shape = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        with tqdm(total=1, desc=record["task"], bar_format=shape, leave=False, disable=not progress) as bar:
            while record["status"] in ("queued", "running"):
                figures = dict(record.get("progress", {}))
                bar.n = min(figures.pop("fraction", 0), 1)
                bar.set_postfix_str(
                    ", ".join(f"{name} {value:.0f}" for name, value in figures.items()) or record["status"]
                )
                record = self._record("GET", f"/v1/jobs/{record['id']}?wait={_LOOK_SECONDS}", is_patient=True)
        return record
