"""The `motes` program, which the wheel carries."""

import os
import shutil
import subprocess
from importlib import metadata

from ._errors import Error, ServerError


def path() -> str:
    if chosen := os.environ.get("MOTES_BINARY"):
        if found := shutil.which(chosen):
            return found
        raise ServerError(f"MOTES_BINARY is `{chosen}`, which is not a program", "io")
    # Before the PATH, which in a notebook is often that of another environment.
    for package in metadata.distributions(name="motes"):
        for file in package.files or []:
            if file.name in ("motes", "motes.exe") and (found := shutil.which(str(file.locate()))):
                return found
    if found := shutil.which("motes"):
        return found
    raise ServerError("the `motes` program is not installed: install the wheel, or set MOTES_BINARY", "io")


def run(*arguments: str) -> str:
    """What it prints."""
    done = subprocess.run([path(), *arguments], stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8")
    if done.returncode != 0:
        raise Error(done.stderr.strip().removeprefix("error: "), "io")
    return done.stdout
