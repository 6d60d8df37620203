"""The page on Triton and CUDA shows tests that pass, and the failure that one really gives."""

import re
import runpy
from pathlib import Path

import pytest

import cubekiln

PAGE = (Path(__file__).parents[2] / "docs" / "cuda-and-triton.md").read_text(encoding="utf-8")
FILES = {name: text for text, name in re.findall(r"(?s)```\w+\n((?:#|//) (\S+)\n.*?)```", PAGE)}


@pytest.fixture
def run_test(tmp_path, monkeypatch, client):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cubekiln, "run", client.run, raising=False)
    monkeypatch.setattr("cubekiln.triton.launching.DEFAULT_SERVICE", client)
    for name, text in FILES.items():
        Path(name).write_text(text)
    return lambda name: runpy.run_path(str(tmp_path / f"{name}.py"))[name]()


@pytest.mark.parametrize("name", ["test_softmax", "test_sum"])
def test_its_tests_pass(run_test, name):
    assert ".check()" in FILES[f"{name}.py"]
    run_test(name)


def test_the_sum_fails_without_its_barrier(run_test):
    Path("sum.cu").write_text(FILES["sum.cu"].replace("__syncthreads();", ""))
    with pytest.raises(cubekiln.RunError) as failure:
        run_test("test_sum")
    (shown,) = re.findall(r"(?s)```text\n(.*?)```", PAGE)
    assert str(failure.value).startswith(shown)
