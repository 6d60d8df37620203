"""Fixtures that start real processes. Each is killed when its test ends."""

import gc
import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import daemons, forks
from tests.support.later_release import LaterRelease

MAX_TEST_PROCESSES = 8


def pytest_xdist_auto_num_workers(config):
    """Tests that are named by file run in this process, where they start sooner and can be debugged."""
    if any(".py" in argument for argument in config.args):
        return 0
    return min(len(os.sched_getaffinity(0)) + 1, MAX_TEST_PROCESSES)  # One more, since some tests mostly wait.


def pytest_addoption(parser):
    parser.addoption(
        "--both-engines", action="store_true", help="also run each simulated launch natively, and compare the answers"
    )


@pytest.fixture(autouse=True, scope="session")
def _both_engines(request):
    if not request.config.getoption("--both-engines"):
        yield
        return
    from tests.support.engines import Comparer  # It loads the simulator, which many tests do without.

    comparer = Comparer()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("app.simulator.simulate", comparer.simulate)
        yield
    with request.config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
        print("", *(f"{count:6} {verdict}" for verdict, count in comparer.tally.most_common()), sep="\n")


def pytest_collection_finish():
    """Scanning every imported module again and again would slow the compiler's tests."""
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_unconfigure():
    """Triton's bindings report what is still frozen at the exit as leaked."""
    gc.unfreeze()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for all the tests that leave it as it was."""
    shared = daemons.Server(tmp_path_factory.mktemp("server"), "--workers", 2).start()
    try:
        yield shared.wait()
    finally:
        shared.kill()


@pytest.fixture
def start():
    started = []

    def start_one(daemon):
        daemon.fork = forks.Fork
        started.append(daemon.start())
        return daemon.wait()

    yield start_one
    for daemon in started:
        daemon.kill()


@pytest.fixture
def serve(start, tmp_path):
    """Starts a server with one child, unless the flags say otherwise."""
    return lambda *flags, env=None: start(daemons.Server(tmp_path, "--workers", 1, *flags, env=env))


@pytest.fixture
def later(start, server):
    return start(LaterRelease(server))


@pytest.fixture
def redis(start, tmp_path):
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed")
    return start(daemons.Redis(tmp_path))


@pytest.fixture
def work(start, tmp_path, redis):
    return lambda *flags, env=None: start(daemons.Worker(tmp_path, redis.url, "--lease-seconds", 1, *flags, env=env))


@pytest.fixture
def clients():
    """Threads for requests that stay open while the test goes on. They end when their server is killed."""
    pool = ThreadPoolExecutor(4)
    yield pool
    pool.shutdown(wait=False)


@pytest.fixture
def cubekiln(tmp_path):
    """Runs the command in the test's folder. With variables of its own it starts afresh, since imports read some."""

    def run(*words, stderr=subprocess.PIPE, **variables):
        words = [str(word) for word in words]
        env = daemons.environment(CUBEKILN_CACHE_DIR=str(tmp_path / ".cache"), **variables)
        seconds = daemons.PATIENCE_SECONDS
        if not variables and stderr == subprocess.PIPE:
            return forks.run(words, env, tmp_path, seconds)
        command = [daemons.CUBEKILN, *words]
        return subprocess.run(
            command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, stderr=stderr, text=True, timeout=seconds
        )

    return run


@pytest.fixture
def save(tmp_path):
    def write(name, document):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(document if isinstance(document, bytes) else json.dumps(document).encode())

    return write


@pytest.fixture(params=["in-process", "server"])
def where(request):
    return ("--server", request.getfixturevalue("server").url) if request.param == "server" else ()
