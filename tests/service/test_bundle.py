"""`cubekiln bundle`. clients/rust/system-tests has a Rust program load what it writes."""

import hashlib
import json
import re
import subprocess
from types import SimpleNamespace

import pytest

from app.cli.bundle_format import MAGIC, ExportedKernel, ScalarGroup
from tests.support.daemons import CUBEKILN, environment
from tests.support.kernels import example
from tests.support.proxy import Proxy


@pytest.fixture
def bundle(tmp_path):
    def run(kernels, *flags):
        for name, kernel in kernels.items():
            text = json.dumps(kernel, indent=1).replace("\n", "\r\n")
            (tmp_path / f"{name}.json").write_bytes(text.encode("utf-8-sig"))
        command = [CUBEKILN, "bundle", *(f"{name}.json" for name in kernels), "--out", "out", *flags]
        env = environment(CUBEKILN_CACHE_DIR=str(tmp_path / "cache"))
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120)

    return run


def contents(file):
    """The index, and each entry with its code."""
    data = file.read_bytes().removeprefix(MAGIC + b"\1\0\0\0")
    assert data[:32] == hashlib.sha256(data[32:]).digest()
    end = 36 + int.from_bytes(data[32:36], "little")
    index = json.loads(data[36:end])
    return index, [(entry, data[end + entry["offset"] :][: entry["length"]]) for entry in index["kernels"]]


def renamed(kernel, name):
    return kernel | {"text": re.sub(r"builtin\.func @\w+", f"builtin.func @{name}", kernel["text"])}


def test_two_builds_of_a_kernel_are_one_entry_for_each_target(bundle, server, tmp_path):
    long_name = "_a__b" * 30
    kernels = {
        "test": renamed(example("saxpy_cubecl_0_11"), f"{long_name}_0123abcd"),
        "binary": renamed(example("saxpy_cubecl_0_11"), f"{long_name}_ffffffff"),
        "newer": example("saxpy_cubecl_0_12"),
    }
    flags = ("--target", "sm_80", "--target", "sm_90", "--fast-math")
    done = bundle(kernels, *flags)
    assert done.returncode == 0, done.stderr
    assert "sm_80: 2 in it" in done.stdout
    index, entries = contents(tmp_path / "out")
    assert index["options"]["fast_math"] is True
    assert index["compiler"] == server.http.get("/v1/versions").json()["compiler"]
    assert index["compiler"] == server.ok("compile", kernel=kernels["newer"])["compiler"]
    code = {(entry["entry"], entry["target"]): code for entry, code in entries}
    assert len(code) == len(entries) == 4
    assert f"\0{long_name}_00000000\0".encode() in code[f"{long_name}_00000000", "sm_80"]
    assert b".entry saxpy_00000000(" in code["saxpy_00000000", "sm_90"]

    in_process = (tmp_path / "out").read_bytes()
    assert bundle(kernels, *flags, "--server", server.url).returncode == 0
    assert (tmp_path / "out").read_bytes() == in_process


def test_a_target_that_cannot_run_a_kernel_fails_unless_it_is_skipped(bundle, tmp_path):
    plain = example("saxpy_cubecl_0_11")
    clustered = plain | {"text": re.sub(r"(cube_dim: \(.*?\))", r"\1(2, 1, 1)", plain["text"])}
    kernels = {"plain": plain, "clustered": clustered}
    failed = bundle(kernels, "--target", "sm_80", "--target", "sm_90")
    assert (failed.returncode, (tmp_path / "out").exists()) == (1, False)
    assert "--skip-unsupported" in failed.stderr
    assert bundle(kernels, "--target", "sm_80", "--skip-unsupported").returncode == 1
    done = bundle(kernels, "--target", "sm_80", "--target", "sm_90", "--skip-unsupported")
    assert done.stdout.splitlines()[1:] == ["sm_80: 1 in it, 1 left out", "sm_90: 2 in it"]


def test_a_server_that_names_no_compiler_makes_no_bundle(bundle, server, tmp_path):
    def without_the_route(method, path, **request):
        return server.http.request(method, path.replace("/v1/versions", "/v1/nothing"), **request)

    older = Proxy(SimpleNamespace(http=SimpleNamespace(request=without_the_route)), keeps_host=True).start()
    done = bundle({"saxpy": example("saxpy_cubecl_0_11")}, "--server", older.url)
    older.kill()
    assert (done.returncode, (tmp_path / "out").exists()) == (3, False)
    assert "too old" in done.stderr


def test_a_kernel_that_no_rust_program_would_ask_for_is_refused(bundle, tmp_path):
    done = bundle({"scale": example("scale"), "short": renamed(example("saxpy_cubecl_0_11"), "short")})
    assert (done.returncode, (tmp_path / "out").exists()) == (1, False)
    assert re.search("scale.json.*CUBEKILN_EXPORT. This is a `cubekiln-1` kernel.", done.stderr)
    assert re.search("short.json.*hash", done.stderr)


def test_the_identity_is_the_one_that_rust_computes():
    """clients/rust/core/src/kernel.rs expects the same hash of the same kernel."""
    body = 'sum_v1 = f v0 !0;\nprint "a_v1 \\" !2" sum_v1 !1\n}\n\noutlined_attributes:\n!0 = [sum]\n'
    kernel = ExportedKernel("cubecl-0.12", f"builtin.func @sum_0123abcd: {{\n{body}", scalars=[ScalarGroup("f32", 2)])
    assert kernel.with_blank_hash().identity() == "9a116ae5d9ed376dd0afded9a0e6fcb909436b1cc2a21ed15cbd5eaca56b68d5"
