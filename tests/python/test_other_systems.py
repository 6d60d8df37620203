"""The package as a client on macOS and Windows.

It runs here, on Linux, with the name of the system changed and with the modules hidden that the other one lacks.
"""

import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.daemons import environment
from tests.support.kernels import EXAMPLES, example, launch, scale

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
ELSEWHERE = """
import os, sys
import click, httpx, loky, numpy, platformdirs, rich.console, zoneinfo  # These have chosen their code for Linux.
sys.modules.update(dict.fromkeys({hidden}))
for name in "fork", "register_at_fork", "sched_getaffinity", "memfd_create":
    delattr(os, name)
sys.platform = "darwin"
"""


def left_out_on(system):
    requirements = map(Requirement, PROJECT["dependencies"] + PROJECT["optional-dependencies"]["gpu"])
    return {each.name for each in requirements if each.marker and not each.marker.evaluate({"sys_platform": system})}


@pytest.fixture(scope="module")
def prelude():
    absent = left_out_on("darwin") | left_out_on("win32")
    modules = [
        name for name, owners in packages_distributions().items() if absent & set(map(canonicalize_name, owners))
    ]
    return ELSEWHERE.format(hidden=[*modules, "fcntl", "resource"])


@pytest.fixture
def python(prelude, tmp_path):
    def run(program, *words):
        command = [sys.executable, "-c", prelude + program, *map(str, words)]
        return subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True, timeout=120)

    return run


@pytest.mark.parametrize("system", ["darwin", "win32"])
def test_none_of_nvidias_wheels_is_asked_for(system):
    names = {Requirement(text).name for text in PROJECT["dependencies"] + PROJECT["optional-dependencies"]["gpu"]}
    nvidias = {name for name in names if name.startswith(("nvidia", "cuda", "cupy"))}
    assert (len(nvidias), nvidias - left_out_on(system), left_out_on("linux")) == (8, set(), set())


def test_a_client_works_and_the_rest_of_the_api_asks_for_linux(python, server):
    program = """if True:
        import cubekiln
        url, kernel = sys.argv[1:]
        client = cubekiln.Client(url)
        built = client.compile(kernel)
        print("FMUL" in built.sass, client.run(built, [[1.0]], {"factor": 3}).check().buffers[0])
        for attempt in built.load, lambda: cubekiln.compile(kernel), lambda: cubekiln.Local().run(kernel):
            try:
                attempt()
            except cubekiln.CubekilnError as fault:
                print("needs Linux" in str(fault))
    """
    done = python(program, server.url, EXAMPLES / "kernels/scale.json")
    assert done.stdout == "True [3.]\nTrue\nTrue\nTrue\n", done.stderr


def test_the_command_works_with_a_server_and_asks_for_linux_without(python, server, save):
    save("k.json", scale("a"))
    save("k.launch", launch())
    save("exported.json", example("saxpy_cubecl_0_11"))
    served = [
        "compile k.json --out out",
        "check k.json",
        "run k.json",
        "profile k.json",
        "bundle exported.json --out b",
    ]
    working = [*(f"{words} --server {server.url}" for words in served), "convert k.json", "--help"]
    refused = ["compile k.json", "run k.json", "serve", "worker", "prepare-gpu-cases k.json --out cases"]
    program = """if True:
        from app.cli.main import main
        for words in sys.argv[1:]:
            try:
                main(words.split())
            except SystemExit as end:
                print("exit", end.code)
    """
    done = python(program, *working, *refused)
    codes = [line for line in done.stdout.splitlines() if line.startswith("exit ")]
    assert codes == ["exit 0"] * len(working) + ["exit 3"] * len(refused), done.stderr
    assert done.stderr.count("needs Linux") == len(refused)
