"""The interpreter's own server. It reads a pipe that only this process holds, and stops when that closes."""

import atexit
import os
import secrets
import subprocess
import tempfile
import threading
from dataclasses import dataclass

from . import _binary
from ._errors import ServerError
from ._server import Server

# These may be meant for a service on the same machine. Threads, adapter and limits still apply.
_IGNORED = ("MOTES_DATA_DIR", "MOTES_DATABASE", "MOTES_NO_WORKER", "MOTES_RETENTION")
_GREETING = "listening on "


@dataclass
class _Running:
    server: Server
    process: subprocess.Popen[bytes]
    owner: int

    def is_alive(self) -> bool:
        # A forked child cannot ask, and goes on with its parent's server.
        return self.owner != os.getpid() or self.process.poll() is None

    def let_go(self) -> None:
        if self.process.stdin:
            self.process.stdin.close()


_running: _Running | None = None
_lock = threading.Lock()


def _start() -> _Running:
    token = secrets.token_hex(32)
    environment = {name: value for name, value in os.environ.items() if name not in _IGNORED}
    # As much as on the command line, since nobody else is served.
    environment.setdefault("MOTES_MAX_RESULT", "100000000")
    flags = ["--temporary", "--listen=127.0.0.1:0", "--shutdown-grace=1ms", "--save-every=30d", "--log-level=off"]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [_binary.path(), "serve", *flags],
            env={**environment, "MOTES_TOKEN": token},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            # Ctrl-C at the terminal, or a notebook's interrupt, is for one job and not for the server.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert process.stdout
        with process.stdout:
            line = process.stdout.readline().decode().strip()
        if not line.startswith(_GREETING):
            process.kill()
            process.wait()
            log.seek(0)
            cause = log.read().decode(errors="replace").strip() or f"it ended with status {process.returncode}"
            raise ServerError(f"the private server did not start: {cause}", "unavailable")
    return _Running(Server(line.removeprefix(_GREETING), token, is_private=True), process, os.getpid())


def server() -> Server:
    """Starts it on first use, and again if it has died."""
    global _running
    with _lock:
        if _running is None or not _running.is_alive():
            _running = _start()
        return _running.server


@atexit.register
def _stop() -> None:
    if _running:
        _running.let_go()
        # At once, in a forked child.
        _running.process.wait()


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    if _running:
        _running.let_go()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
