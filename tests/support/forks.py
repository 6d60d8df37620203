"""Starts `cubekiln` as a fork of a process that has done its imports, which are most of its start."""

import multiprocessing
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from app.cli.main import main
from app.runtime.gpu.isolation import die_with_parent

_DAEMONS = ["app.cli.daemons", "app.api.listener", "app.service.worker", "app.jobs.cluster"]
_COMMANDS = [f"app.cli.{name}" for name in ("check", "compile", "in_process", "profile", "remote", "run")]
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload([*_DAEMONS, *_COMMANDS, __name__])


def _run(words, env, folder, stdout, stderr):
    die_with_parent()
    for stream, path in (sys.stdout, stdout), (sys.stderr, stderr):
        with path.open("a") as file:
            os.dup2(file.fileno(), stream.fileno())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    main(words, prog_name="cubekiln")


class Fork:
    """What the tests use of `subprocess.Popen`."""

    def __init__(self, words, env, stdout, stderr=None, folder="."):
        self._process = _context.Process(target=_run, args=(words, env, folder, stdout, stderr or stdout))
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def wait(self, seconds):
        self._process.join(seconds)
        assert self.poll() is not None
        return self.poll()


def run(words, env, folder, seconds):
    """What the tests use of `subprocess.run`."""
    with TemporaryDirectory() as scratch:
        stdout, stderr = Path(scratch, "stdout"), Path(scratch, "stderr")
        fork = Fork(words, env, stdout, stderr, folder)
        try:
            return subprocess.CompletedProcess(words, fork.wait(seconds), stdout.read_text(), stderr.read_text())
        finally:
            fork.send_signal(signal.SIGKILL)
