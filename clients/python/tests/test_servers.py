"""The private server's life, Ctrl-C, and `connect`."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import urllib3

import motes
from motes import _private
from support import ENDLESS, MODEL, PARAMS, TOKEN, Y, eventually, jobs

PRELUDE = f"""
import os, sys, time, motes
from motes import _private
MODEL, Y, PARAMS, ENDLESS = {MODEL!r}, [0.9, 1.4, 0.2], {PARAMS}, {ENDLESS}

def tell():
    server = _private.server()
    print(server.url, server._token, _private._running.process.pid, flush=True)
"""


@pytest.fixture
def python(tmp_path):
    """Starts an interpreter in a process group of its own, as a terminal does. Its temporary folder is `tmp`."""
    (tmp_path / "tmp").mkdir()
    started = []

    def start(code: str, **variables: str) -> subprocess.Popen:
        (tmp_path / "script.py").write_text(PRELUDE + code)
        environment = {**os.environ, "TMPDIR": str(tmp_path / "tmp"), **variables}
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        # A shell makes a command in the background ignore Ctrl-C, and its children inherit that.
        command = ["env", "--default-signal=INT", sys.executable, tmp_path / "script.py"]
        started.append(subprocess.Popen(command, env=environment, text=True, start_new_session=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def is_running(pid: str | int) -> bool:
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_the_private_server_needs_its_token_and_keeps_no_jobs():
    motes.filter(MODEL, Y, params=PARAMS)
    server = _private.server()
    before = jobs(server.url, server._token)
    motes.fit(MODEL, Y, parameter_particles=400, seed=1)
    assert jobs(server.url, server._token) == before
    assert server.url.startswith("http://127.0.0.1:")
    assert urllib3.request("GET", f"{server.url}/v1/jobs").status == 401


def test_it_starts_on_first_use_and_ends_with_the_interpreter(python, tmp_path):
    process = python("assert not _private._running; tell()", MOTES_DATA_DIR=str(tmp_path / "service"))
    output, errors = process.communicate()
    assert (process.returncode, errors) == (0, "")
    assert not is_running(output.split()[2])
    assert not list((tmp_path / "tmp").iterdir())
    assert not (tmp_path / "service").exists()


def test_it_ends_when_the_interpreter_is_killed_during_a_fit_though_a_fork_lives_on(python, tmp_path):
    process = python("tell()\nif os.fork() == 0: sys.stdin.read()\nelse: motes.fit(MODEL, Y, **ENDLESS)")
    url, token, pid = process.stdout.readline().split()
    eventually(lambda: any(job["status"] == "running" for job in jobs(url, token)))
    assert list((tmp_path / "tmp").iterdir())
    process.kill()
    eventually(lambda: not is_running(pid))
    assert not list((tmp_path / "tmp").iterdir())


def test_it_starts_again_if_it_has_died():
    expected = motes.likelihood(MODEL, Y, params=PARAMS, seed=1)
    _private._running.process.terminate()
    _private._running.process.wait()
    assert motes.likelihood(MODEL, Y, params=PARAMS, seed=1) == expected


@pytest.mark.parametrize(
    ("variable", "cause"), [("MOTES_MAX_QUEUE", "invalid value 'absent'"), ("MOTES_BINARY", "not a program")]
)
def test_it_says_why_it_cannot_start(python, variable, cause):
    _, errors = python("tell()", **{variable: "absent"}).communicate()
    assert "ServerError" in errors
    assert cause in errors


def test_ctrl_c_cancels_the_job_after_a_progress_bar_and_spares_the_server(python):
    process = python("""
tell()
try:
    motes.fit(MODEL, Y, **ENDLESS)
except KeyboardInterrupt:
    tell()
    sys.stdin.read()
""")
    greeting, bar = process.stdout.readline(), ""
    while "%|" not in bar:
        bar += process.stderr.read(1) or pytest.fail(bar)
    assert "fit" in bar
    os.killpg(process.pid, signal.SIGINT)
    assert process.stdout.readline() == greeting
    assert [job["status"] for job in jobs(*greeting.split()[:2])] == ["cancelled"]


def test_ctrl_c_before_the_reply_cancels_the_job_too(service, monkeypatch):
    client, send = motes.connect(service, TOKEN), urllib3.PoolManager.request

    def interrupted(*arguments, **options):
        monkeypatch.undo()
        send(*arguments, **options)
        raise KeyboardInterrupt

    monkeypatch.setattr(urllib3.PoolManager, "request", interrupted)
    with pytest.raises(KeyboardInterrupt):
        client.fit(MODEL, {"y": Y}, **ENDLESS)
    assert [job["status"] for job in jobs(service)] == ["cancelled"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_likelihood_works_in_other_processes(python, tmp_path, method):
    process = python(f"""
if __name__ == "__main__":
    import multiprocessing
    likelihood, vectors = motes.Likelihood(MODEL, Y, seed=1), [[phi / 40, 1] for phi in range(40)]
    expected = list(likelihood(vectors))
    with multiprocessing.get_context("{method}").Pool(2) as pool:
        assert pool.map(likelihood, vectors) == expected
    assert list(likelihood(vectors)) == expected
""")
    _, errors = process.communicate()
    assert process.returncode == 0, errors
    eventually(lambda: not list((tmp_path / "tmp").iterdir()))


def test_threads_share_a_likelihood():
    likelihood, vectors = motes.Likelihood(MODEL, Y, seed=1), [[phi / 100, 1] for phi in range(100)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(likelihood, vectors)) == list(likelihood(vectors))


def test_connect_moves_the_tasks_to_another_server(service):
    private = motes.filter(MODEL, Y, params=PARAMS, seed=1)
    client = motes.connect(service + "/", TOKEN)
    remote = motes.filter(MODEL, Y, params=PARAMS, seed=1)
    assert remote == private
    motes.Likelihood(MODEL, Y, particles=2_000_000)([0.8, 0.6])
    motes.disconnect()
    assert motes.filter(MODEL, Y, params=PARAMS).id is None
    later = client.filter(MODEL, Y, params=PARAMS)
    assert [job["id"] for job in jobs(service)] == [later.id, remote.id]


def test_connect_says_what_is_wrong(service):
    with pytest.raises(motes.ServerError, match="token") as caught:
        motes.connect(service, "wrong")
    assert caught.value.code == "unauthorized"
    with pytest.raises(ValueError, match="line break"):
        motes.connect(service, TOKEN + "\n")
    with pytest.raises(ValueError, match="http://"):
        motes.connect(service.removeprefix("http://"))
    with pytest.raises(motes.ServerError, match="no answer"):
        motes.connect(service.replace("http", "https"), TOKEN)
    assert motes.filter(MODEL, Y, params=PARAMS).id is None
