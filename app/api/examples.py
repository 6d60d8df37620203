"""Swagger's examples. They are made from the files in `examples/`, which the package carries."""

import json
from importlib.resources import files
from typing import Any

from app.models.requests import BatchRequest, CompileRequest, RunRequest, VerifyRequest
from app.models.validation import RequestModel

Example = dict[str, Any]


def examples_of(model: type[RequestModel]) -> dict[str, Example]:
    scale, mistakes = _read("kernels/scale"), _read("invalid/mistakes")
    invalid = _example("A kernel with mistakes", 422, kernel=mistakes)
    by_model: dict[type[RequestModel], dict[str, Example]] = {
        VerifyRequest: {"elementwise": _example("An elementwise kernel", 200, kernel=scale), "invalid": invalid},
        CompileRequest: {
            "elementwise": _example("An elementwise kernel", 200, kernel=scale),
            "reduction": _example(
                "A reduction in shared memory", 200, outputs=["listing", "cuda"], kernel=_read("kernels/reduce_shared")
            ),
            "tma": _example("A TMA load with a barrier", 200, target="sm_90", kernel=_read("kernels/tma_load")),
            "cubecl-0.10": _example("CubeCL 0.10's serde JSON", 200, kernel=_read("kernels/saxpy_cubecl_0_10")),
            "cubecl-0.11": _example(
                "CubeCL 0.11's text, also turned into our JSON",
                200,
                outputs=["ir", "ptx"],
                kernel=_read("kernels/saxpy_cubecl_0_11"),
            ),
            "invalid": invalid,
        },
        RunRequest: {
            "numbers": _example("Plain numbers in and out", 200, launch=_read("launches/scale"), kernel=scale),
            "race": _example(
                "A run that finds a race",
                200,
                device="simulator",
                launch=_read("launches/race"),
                kernel=_read("kernels/race"),
            ),
        },
        BatchRequest: {
            "targets": _example(
                "One kernel for three targets, and one that fails alone",
                202,
                items=[{"targets": ["sm_80", "sm_90", "sm_120"], "kernel": scale}, {"kernel": mistakes}],
            )
        },
    }
    return by_model[model]


def _example(summary: str, status: int, **body: object) -> Example:
    return {"summary": summary, "description": f"Gets a {status}.", "value": body}


def _read(name: str) -> object:
    return json.loads((files("app.api") / "example_files" / f"{name}.json").read_bytes())
