"""No text reaches a file of the server, or learns whether one is there."""

import base64
from functools import partial
from pathlib import Path

import pytest

from app.toolchain import nvrtc
from app.toolchain.isolation import without_files
from cubekiln.core.targets import TARGETS
from ir.options import Options
from tests.support.foreign import cuda, ptx

SECRET = "not_for_any_client"
KERNEL = "\n__global__ void k(int* x) { *x = 1; }"
REACHES = [
    '#include "PATH"',
    "#include <PATH>",
    '%:include "PATH"',
    '#inc\\\nlude "PATH"',
    '#include_next "PATH"',
    "#define TEXT(x) #x\n#define NAME TEXT(PATH)\n#include NAME",
    '#include "../../../../../../..PATH"',
    "#include <cub/../../../../../../../../../../../..PATH>",
    '#if __has_include("PATH")\n#error it is there\n#endif',
    '#line 1 "PATH"\nthis is wrong;',
    '#line 1 "PATH"',
    '__device__ char text[] = {\n#embed "PATH"\n};',
    '__device__ void f() { asm(".include \\"PATH\\""); }',
]


@pytest.fixture
def secret(tmp_path_factory):
    """Its path can be spelt by a macro."""
    file = tmp_path_factory.mktemp("secret").resolve() / "secret.h"
    file.write_text(f"#error {SECRET}\n")
    return file


def answers_with_and_without(secret, server, kernel_for):
    """The second text differs in a space, so that no cache answers it."""
    ask = partial(server.post, "compile", options={"line_info": True}, outputs=["ptx", "cubin"])
    there = ask(kernel=kernel_for("")).json()
    secret.unlink()
    gone = ask(kernel=kernel_for(" ")).json()
    assert SECRET not in str(there) + str(base64.b64decode(there.get("cubin", "")))
    assert there.get("status", 200) in (200, 422)
    return [(each["diagnostics"], each.get("ptx", "").strip()) for each in (there, gone)]


@pytest.mark.parametrize("reach", REACHES)
def test_cuda_gets_the_same_answer_whether_or_not_the_file_exists(server, secret, reach):
    text = reach.replace("PATH", str(secret)) + KERNEL
    there, gone = answers_with_and_without(secret, server, lambda end: cuda(text + end))
    assert there == gone


@pytest.mark.parametrize("reach", ['.file 1 "PATH"', '#include "PATH"', '#line 1 "PATH"'])
def test_so_does_ptx(server, secret, reach):
    text = ptx(body=".loc 1 1 1")["text"] + reach.replace("PATH", str(secret)) + "\n"
    there, gone = answers_with_and_without(secret, server, lambda end: {"format": "ptx", "text": text + end})
    assert there == gone


def test_nvrtc_would_read_the_file_by_itself(secret):
    program = nvrtc.Program("k.cu", f'#include "{secret}"'.encode(), {})
    with pytest.raises(nvrtc.NvrtcError, match=SECRET):
        nvrtc.compile_program(program, nvrtc.flags_for_users(TARGETS["sm_90"], Options()))


@pytest.mark.parametrize(
    "look", [Path.read_text, Path.stat, Path.lstat, Path.unlink, lambda file: list(file.parent.iterdir())]
)
def test_the_filter_holds_for_one_call_alone(secret, look):
    with pytest.raises(FileNotFoundError):
        without_files(lambda: look(secret))
    assert SECRET in secret.read_text()
