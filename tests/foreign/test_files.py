"""`.cu` and `.ptx` files, in the Python API and the command."""

import ctypes
import json

import numpy as np
import pytest

import cubekiln
from tests.support import kernels
from tests.support.foreign import REVERSE, SCALE, cuda, fill_launch, ptx, scale_launch

ONE = {"cube_count": 1, "cube_dim": 1}
REVERSE_LAUNCH = scale_launch(cube_dim=[64, 1, 1], buffers=[{"length": 64}], args=[{"buffer": 0}])


def test_a_file_brings_its_headers_and_the_inputs_stay_as_they_were(client, save, tmp_path):
    save("lib/factor.cuh", b"#define FACTOR 3")
    save("kernels/notes.txt", b"not C++")
    text = '#include "../lib/factor.cuh"\n#if 0\n#include "notes.txt"\n#endif\n' + SCALE.replace("*= ", "*= FACTOR * ")
    save("kernels/scale.cu", text.encode())
    x = np.ones((2, 3), np.float32)
    result = client.run(tmp_path / "kernels/scale.cu", args=[x, 2, np.int32(5)], cube_count=2, cube_dim=4).check()
    assert (result.named["x"].tolist(), x.sum()) == ([[6, 6, 6], [6, 6, 1]], 6)
    assert b"not C++" not in client.compile(tmp_path / "kernels/scale.cu")._subject.kernel


def test_a_python_number_takes_its_parameters_type(client):
    out = np.zeros(1, np.int32)
    assert client.run(ptx(), args=[out, -5], **ONE).buffers[0] == -5
    assert client.run(cuda(), args=[[1, 2], 1.5, 1], **ONE).buffers[0].tolist() == [1.5, 2]


def test_arrays_that_overlap_do_so_for_the_kernel(client):
    x = np.zeros(4, np.int32)
    result = client.run(cuda("__global__ void k(int* a, int* b) { a[1] = 7; b[1] = b[0]; }"), args=[x, x[1:]], **ONE)
    assert [each.tolist() for each in result.check().buffers] == [[0, 7, 7, 0], [7, 7, 0]]


def test_a_struct_takes_bytes_and_arrays(client):
    class Job(ctypes.Structure):
        _fields_ = (("n", ctypes.c_int), ("to", ctypes.c_void_p))

    kernel = cuda("struct Job { int n; int* to; };\n__global__ void k(Job job, int* no) { *job.to = job.n + !no; }")
    result = client.run(kernel, args=[cubekiln.Struct(Job(41), {8: np.zeros(1, np.int32)}), None], **ONE)
    assert result.check().buffers[0] == 42


def test_a_buffer_may_count_as_never_written(client):
    result = client.run(cuda(), args=[np.ones(2, np.float32), 2, 1], uninitialised=["x"], **ONE)
    assert result.unwritten["x"][-1][1] == 8


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"args": [np.ones(2), 2, 1]}, "points to `f32`, and its buffer holds `f64`"),
        ({"args": [5, 2, 1]}, "cannot take a plain number"),
        ({"args": [[1], 2, 1.5]}, "does not fit `i32`"),
        ({"args": [[1], 2, np.int64(1)]}, "`n` (i32) cannot take `i64`"),
        ({"args": ["x", 2, 1]}, "takes a NumPy array"),
        ({"args": [[[1], [1, 2]], 2, 1]}, "rows differ in length"),
        ({"args": []}, "`x` (a pointer), `factor` (f32), `n` (i32)"),
        ({"buffers": [np.ones(2)]}, "in `args`"),
    ],
)
def test_what_does_not_fit_is_refused(client, arguments, words):
    with pytest.raises(cubekiln.KernelError) as refused:
        client.run(cuda(), **arguments, **ONE)
    assert words in str(refused.value)


def test_only_files_near_the_kernel_are_quoted(client, save, tmp_path):
    def printed(name):
        kernel = ptx(body=".loc 1 1 1")["text"] + f'.file 1 "{name}"\n'
        save("project/fill.ptx", kernel.encode())
        return str(client.run(tmp_path / "project/fill.ptx", args=[np.zeros(0, np.int32), 1], **ONE))

    for name in ("project/near.py", "project/near.env", "far.py"):
        save(name, b"the first line")
    assert ["the first line" in printed(name) for name in ("near.py", "near.env", "../far.py")] == [True, False, False]


def test_the_command_runs_a_file_on_flags(cubekiln, save, server, tmp_path):
    save("scale.cu", SCALE.encode())
    np.save(tmp_path / "x.npy", np.ones(3, np.float32))
    flags = ["--arg", "x.npy", "--arg", "f32:-0.5", "--arg", 2, "--cube-count", 1, "--server", server.url]
    done = cubekiln("run", "scale.cu", *flags, "--cube-dim", 4, "--out", "out")
    assert (done.returncode, np.load(tmp_path / "out/0.npy").tolist()) == (0, [-0.5, -0.5, 1]), done.stderr
    assert done.stdout.startswith("x = [")
    assert cubekiln("run", "scale.cu", *flags[2:], "--cube-dim", 4).returncode == 2


def test_a_folder_of_all_forms_is_checked_and_compiled_within_budgets(cubekiln, save, server, tmp_path):
    for name, text, launch in (
        ("fill.ptx", ptx()["text"], fill_launch()),
        ("reverse.cu", REVERSE, REVERSE_LAUNCH),
        ("ours.json", json.dumps(kernels.scale()), kernels.launch()),
    ):
        save(f"k/{name}", text.encode())
        save(f"k/{name.partition('.')[0]}.launch", launch)
    save("k/host.cu", b"int main() {}")
    save("k/ours.ptx", b".entry, as an earlier compile left it")
    checked = cubekiln("check", "k", "--server", server.url)
    rows = [(line.split()[0], line.split()[-1]) for line in checked.stdout.splitlines()[1:4]]
    assert rows == [("k/fill.ptx", "ok"), ("k/ours.json", "ok"), ("k/reverse.cu", "race")]
    assert "4 |   x[threadIdx.x] = staged[63 - threadIdx.x];" in checked.stderr

    compiled = cubekiln("compile", "k", "--out", "out", "--max-shared-bytes", 255, "--json", "--server", server.url)
    assert [each["status"] for each in json.loads(compiled.stdout)["results"]] == ["ok", "ok", "error"]
    assert {file.name for file in (tmp_path / "out/fill/sm_90").iterdir()} == {
        "kernel.ptx",
        "kernel.cubin",
        "manifest.json",
    }


def test_no_launch_in_a_folder_goes_unchecked(cubekiln, save, server):
    save("k/reverse.cuh", REVERSE.encode())
    save("k/in_a_header.cu", b'#include "reverse.cuh"')
    save("k/wide.cu", REVERSE.encode("utf-16"))
    for name in ("in_a_header", "wide"):
        save(f"k/{name}.launch", REVERSE_LAUNCH)
    save("k/fill.cu", b"int main() {}")
    save("k/fill.ptx", ptx()["text"].encode("utf-16"))
    save("k/fill.launch", fill_launch())
    checked = cubekiln("check", "k", "--server", server.url)
    rows = [(line.split()[0], line.split()[-1]) for line in checked.stdout.splitlines()[1:-1]]
    assert rows == [("k/fill.ptx", "ok"), ("k/in_a_header.cu", "race"), ("k/wide.cu", "race")]
    assert "4 |   x[threadIdx.x] = staged[63 - threadIdx.x];" in checked.stderr.partition("wide.cu:4")[2]


def test_files_may_have_the_names_that_people_give_them(client, save, tmp_path):
    put = '#include "..\\lib\\怜.cuh"\n__device__ int put() { int unused; return FACTOR; }'
    save("lib/怜.cuh", b"#define FACTOR 3")
    save("größe (2)/put.cuh", put.encode())
    save("größe (2)/k (1).cu", b'#include "put.cuh"\n__global__ void k(int* x) { x[0] = put(); x[2] = 0; }')
    result = client.run(tmp_path / "größe (2)/k (1).cu", args=[np.zeros(1, np.int32)], **ONE)
    assert result.buffers[0] == 3
    assert [(each.source.file, each.line) for each in result.diagnostics] == [("größe (2)/put.cuh", 2)]
    assert "--> größe (2)/k (1).cu:2:" in str(result)
    assert "2 | __global__ void k(int* x)" in str(result)


def test_no_output_replaces_a_header(cubekiln, save, tmp_path):
    save("factor.cuh", b"#define FACTOR 3")
    save("scale.cu", b'#include "factor.cuh"\n' + SCALE.encode())
    done = cubekiln("compile", "scale.cu", "--junit", "factor.cuh")
    assert (done.returncode, (tmp_path / "factor.cuh").read_text()) == (2, "#define FACTOR 3")


def test_the_flag_chooses_the_entry_of_a_json_file_too(cubekiln, save, server):
    save("two.json", cuda(SCALE + '\nextern "C" __global__ void other() {}', entry="scale"))
    done = cubekiln("compile", "two.json", "--entry", "other", "--json", "--server", server.url)
    assert [each["entry"] for each in json.loads(done.stdout)["results"]] == ["other"]


def test_a_bundle_takes_no_such_file(cubekiln, save, server, tmp_path):
    save("k/scale.cu", SCALE.encode())
    named, found = (cubekiln("bundle", path, "--out", "out", "--server", server.url) for path in ("k/scale.cu", "k"))
    assert (named.returncode, found.returncode, (tmp_path / "out").exists()) == (1, 2, False)
    assert "This is a `cuda` kernel." in named.stderr


@pytest.mark.parametrize(
    "host_code", ["#include <sys/time.h>", "__host__ void f() {}", "int main() { k<<<1, 1>>>(); }"]
)
def test_a_refusal_of_host_code_says_where_to_put_it(client, host_code):
    with pytest.raises(cubekiln.KernelError, match="#ifndef __CUDACC_RTC__"):
        client.compile(cuda(f"__global__ void k() {{}}\n{host_code}"))


def test_the_standard_headers_constants(client):
    text = "#include <math.h>\n#include <cfloat>\n__global__ void k(double* x) {"
    text += "x[0] = -INFINITY; x[1] = NAN; x[2] = FLT_MAX; x[3] = FLT_MIN; x[4] = FLT_EPSILON; x[5] = M_PI; }"
    limits = np.finfo(np.float32)
    (x,) = client.run(cuda(text), args=[np.zeros(6)], **ONE).check().buffers
    np.testing.assert_array_equal(x, [-np.inf, np.nan, limits.max, limits.tiny, limits.eps, np.pi])


@pytest.mark.parametrize(("start", "value"), [("", "ushort(7)"), ("#include <algorithm>", "std::clamp(9u, *x, 7u)")])
def test_names_that_nvccs_users_count_on(client, start, value):
    kernel = cuda(f"{start}\n__global__ void k(uint* x) {{ *x = {value}; }}")
    assert client.run(kernel, args=[np.zeros(1, np.uint32)], **ONE).check().buffers[0] == 7
