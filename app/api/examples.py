"""Swagger's examples. They are made from the files in `examples/`, which the package carries."""

import json
from importlib.resources import files
from typing import Any

from app.models.requests import BatchRequest, CompileRequest, RunRequest, VerifyRequest
from app.models.validation import RequestModel

Example = dict[str, Any]


def examples_of(model: type[RequestModel]) -> dict[str, Example]:
    by_model = {
        VerifyRequest: _verify_examples,
        CompileRequest: _compile_examples,
        RunRequest: _run_examples,
        BatchRequest: _batch_examples,
    }
    return by_model[model]()


def _verify_examples() -> dict[str, Example]:
    return {
        "elementwise": _example(
            "An elementwise kernel",
            "Each unit (thread) of a cube (block) of 64 multiplies one item of `x` by `factor`.",
            200,
            kernel=_read("kernels/scale"),
        ),
        "invalid": _example(
            "A kernel with mistakes",
            "The answer lists all of them. Each has a `pointer` to its place, and says what to change.",
            422,
            kernel=_read("invalid/mistakes"),
        ),
    }


def _compile_examples() -> dict[str, Example]:
    verified = _verify_examples()
    return {
        "elementwise": verified["elementwise"],
        "reduction": _example(
            "A reduction in shared memory",
            "Each cube (block) sums 64 items in six rounds, with a `sync.sync` (`__syncthreads`) before each.",
            200,
            outputs=["listing", "cuda"],
            kernel=_read("kernels/reduce_shared"),
        ),
        "tma": _example(
            "A TMA load with a barrier",
            "One unit (thread) starts the copy of a tile into shared memory, and all wait on its barrier (mbarrier).",
            200,
            target="sm_90",
            kernel=_read("kernels/tma_load"),
        ),
        "cubecl-0.10": _example(
            "CubeCL 0.10's serde JSON",
            "SAXPY as CubeCL 0.10 serialises it, in an envelope that has its `cube_dim` (`blockDim`).",
            200,
            kernel=_read("kernels/saxpy_cubecl_0_10"),
        ),
        "cubecl-0.11": _example(
            "CubeCL 0.11's text, also turned into our JSON",
            "SAXPY as CubeCL 0.11 prints it. The output `ir` is the same kernel in the form to write by hand.",
            200,
            outputs=["ir", "ptx"],
            kernel=_read("kernels/saxpy_cubecl_0_11"),
        ),
        "cuda": _example(
            "CUDA C++",
            "A `__global__` function as its author wrote it. NVRTC compiles it, and the manifest lists its parameters.",
            200,
            outputs=["ptx"],
            kernel=_foreign("cuda", "block_sum.cu"),
        ),
        "invalid": verified["invalid"],
    }


def _run_examples() -> dict[str, Example]:
    return {
        "numbers": _example(
            "Plain numbers in and out",
            "One cube (block) multiplies `[1, 2, 3]` by 2.5. The index is checked, so the other 61 units (threads) "
            "store nothing.",
            200,
            launch=_read("launches/scale"),
            kernel=_read("kernels/scale"),
        ),
        "race": _example(
            "A run that finds a race",
            "It reverses 64 numbers through shared memory, and lacks a `sync.sync` (`__syncthreads`). The `status` is "
            "`ok`, since it runs to its end, and `findings` names both ops and both units (threads).",
            200,
            device="simulator",
            launch=_read("launches/race"),
            kernel=_read("kernels/race"),
        ),
        "cuda-race": _example(
            "A race in CUDA C++",
            "A block sums ten numbers in shared memory, and its loop lacks a `__syncthreads`. The launch gives each "
            "parameter in `args`, and `findings` names the lines of the C++.",
            200,
            device="simulator",
            launch=_read("foreign/block_sum", ".launch"),
            kernel=_foreign("cuda", "block_sum.cu"),
        ),
        "ptx": _example(
            "SAXPY in PTX",
            "PTX from any compiler runs as it is. It does not say what its pointers lead to, so each of the launch's "
            "buffers has a `type`.",
            200,
            launch=_read("foreign/saxpy", ".launch"),
            kernel=_foreign("ptx", "saxpy.ptx"),
        ),
    }


def _batch_examples() -> dict[str, Example]:
    items = [
        {"targets": ["sm_80", "sm_90", "sm_120"], "kernel": _read("kernels/scale")},
        {"kernel": _read("invalid/mistakes")},
    ]
    return {
        "targets": _example(
            "One kernel for three targets, and one that fails alone",
            "Paste the answer's `id` into the next routes, to see each item's result and to get the archive.",
            202,
            items=items,
        )
    }


def _example(summary: str, description: str, status: int, **body: object) -> Example:
    return {"summary": summary, "description": f"{description} Gets a {status}.", "value": body}


def _foreign(form: str, name: str) -> dict[str, str]:
    return {"format": form, "text": _text(f"foreign/{name}")}


def _read(name: str, suffix: str = ".json") -> object:
    return json.loads(_text(name + suffix))


def _text(path: str) -> str:
    return (files("app.api") / "example_files" / path).read_text(encoding="utf-8")
