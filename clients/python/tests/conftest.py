import os
import subprocess
from collections.abc import Iterator

import pytest

import motes
from motes import _binary
from support import TOKEN


@pytest.fixture
def service(tmp_path) -> Iterator[str]:
    """The address of a server that the package did not start."""
    command = [_binary.path(), "serve", "--listen=127.0.0.1:0", f"--data-dir={tmp_path / 'jobs'}", "--log-level=off"]
    with subprocess.Popen(
        command, env={**os.environ, "MOTES_TOKEN": TOKEN}, stdout=subprocess.PIPE, text=True
    ) as server:
        yield server.stdout.readline().split()[-1]
        motes.disconnect()
        server.kill()
