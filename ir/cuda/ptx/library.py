"""CUDA's maths functions, as PTX to paste. NVRTC prints each one, so results have NVIDIA's bits.

They are pasted and not called, because the assembler inlines no function.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

CudaToPtx = Callable[[str], str]
"""Has NVRTC compile a source that holds nothing of the user's, for the target and the options in hand."""

_SOURCE = """extern "C" __global__ void ck_function() {{
  {c_type} a, b;
  asm volatile("mov.b{bits} %0, $1;" : "={constraint}"(a));
  {second}
  asm volatile("mov.b{bits} $0, %0;" : : "{constraint}"({name}({arguments})));
}}
"""
_SECOND = 'asm volatile("mov.b{bits} %0, $2;" : "={constraint}"(b));'
_ENTRY = re.compile(r"^\.visible \.entry ck_function\(.*?^\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_DECLARATION = re.compile(r"^\.(?:global|const) .*? (\w+)\[.*;$", re.MULTILINE)
_HELPER = re.compile(r"^\.func [^\n]*? (\w+)\s*\([^)]*\)\s*(;|\{.*?^\})", re.MULTILINE | re.DOTALL)
_SCRATCH = re.compile(r"\s*\.local \.align (\d+) \.b8\s+(\w+)\[(\d+)\];")
_COMMENT = re.compile(r"\s*//.*")


@dataclass(frozen=True, slots=True)
class MathsFunction:
    body: str
    """A block in which `$0`, `$1` and so on are the results, and then the arguments."""
    declarations: dict[str, str]
    """Its tables and its helpers' prototypes, by name."""
    helpers: dict[str, str]
    scratch: dict[str, str]
    """Its local memory, which all copies can share."""


def maths_function(cuda_to_ptx: CudaToPtx, source: str) -> MathsFunction:
    return _parsed(cuda_to_ptx(source))


@lru_cache(maxsize=64)
def plain_source(name: str, bits: int, arity: int) -> str:
    c_type, constraint, suffix = ("float", "f", "f") if bits == 32 else ("double", "d", "")
    second, arguments = (_SECOND.format(bits=bits, constraint=constraint), "a, b") if arity == 2 else ("", "a")
    return _SOURCE.format(
        c_type=c_type, bits=bits, constraint=constraint, second=second, name=name + suffix, arguments=arguments
    )


@lru_cache(maxsize=256)
def _parsed(module: str) -> MathsFunction:
    module = _COMMENT.sub("", module)
    entry = _ENTRY.search(module)
    assert entry, "NVRTC printed no entry function."
    body, scratch = entry[1], {}
    if local := _SCRATCH.search(body):
        name = f"ck_scratch_{local[1]}_{local[3]}"
        scratch[name] = f".local .align {local[1]} .b8 {name}[{local[3]}];"
        body = body.replace(local[0], "").replace(local[2], name)
    # The block gives its registers and labels a scope, but they must not hide the registers that go in and out.
    body = body.replace("%", "%m").replace("ret;", "bra $Lm_end;").rstrip().removesuffix("bra $Lm_end;")
    lines = [line for line in body.splitlines() if line.strip()]
    if "$Lm_end" in body:
        lines.append("$Lm_end:")
    declarations = {match[1]: match[0] for match in _DECLARATION.finditer(module)}
    helpers: dict[str, str] = {}
    for match in _HELPER.finditer(module):
        (declarations if match[2] == ";" else helpers)[match[1]] = match[0]
    return MathsFunction("\n".join(["{", *lines, "\t}"]), declarations, helpers, scratch)
