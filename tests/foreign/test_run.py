"""Launches of PTX and CUDA C++ over HTTP, and the words of their findings."""

import base64
import struct

import pytest

from tests.support import kernels
from tests.support.foreign import REVERSE, SCALE, cuda, fill_launch, ptx, refusal, scale_launch

POINTER, FACTOR, COUNT = scale_launch()["args"]


def test_a_buffer_takes_its_parameters_name_and_type_and_a_key_runs_again(server):
    answer = server.ok("run", kernel=cuda(), launch=scale_launch())
    assert answer["buffers"] == [{"name": "x", "type": "f32", "values": [2.5, 5, 7.5]}]
    again = server.ok("run", key=answer["key"], target="sm_80", launch=scale_launch(buffers=answer["buffers"]))
    assert again["buffers"][0]["values"] == [6.25, 12.5, 18.75]


def test_the_cube_is_the_required_one_by_default(server):
    answer = server.ok("run", kernel=ptx(".reqntid 3"), launch=fill_launch(cube_dim=None))
    assert answer["buffers"][0]["values"][:4] == [-7, -7, -7, 0]


def test_ptx_may_be_one_line(server):
    kernel = {"format": "ptx", "text": " ".join(ptx()["text"].split())}
    assert server.ok("run", kernel=kernel, launch=fill_launch())["buffers"][0]["values"] == [-7] * 32


def test_a_struct_holds_pointers(server):
    text = "struct S { int n; int* to; };\n__global__ void k(S s) { *s.to = s.n; }"
    data = base64.b64encode(struct.pack("<i12x", 9)).decode()
    args = [{"data": data, "holds": [{"at": 8, "buffer": 0, "offset": 4}]}]
    answer = server.ok("run", kernel=cuda(text), launch=fill_launch(args=args, cube_dim=[1, 1, 1]))
    assert answer["buffers"][0]["values"][:3] == [0, 9, 0]


@pytest.mark.parametrize(
    ("changes", "code", "pointer"),
    [
        ({"args": [POINTER]}, "launch-arg-count", "/args"),
        ({"args": [POINTER, {"i32": 2}, COUNT]}, "launch-arg", "/args/1/i32"),
        ({"args": [POINTER, {"f64": 2}, COUNT]}, "launch-arg", "/args/1/f64"),
        ({"args": [POINTER, FACTOR, POINTER]}, "launch-arg", "/args/2/buffer"),
        ({"args": [POINTER, FACTOR, {"i32": 2**31}]}, "launch-value", "/args/2/i32"),
        ({"args": [POINTER, FACTOR, {"i32": 1, "u32": 1}]}, "launch-arg", "/args/2"),
        ({"args": [POINTER, FACTOR, {"int": 1}]}, "unknown-field", "/args/2/int"),
        ({"args": [POINTER | {"offset": 13}, FACTOR, COUNT]}, "launch-arg", "/args/0/offset"),
        ({"args": [{"tensor_map": 0}, FACTOR, COUNT]}, "launch-arg", "/args/0/tensor_map"),
        ({"buffers": []}, "launch-arg", "/args/0/buffer"),
        (
            {"args": [POINTER, FACTOR, {"data": "AAAAAA==", "holds": [{"at": 0, "buffer": 0}]}]},
            "launch-arg",
            "/args/2/holds/0/at",
        ),
        ({"buffers": [{"values": [1], "type": "f64"}]}, "launch-buffer", "/buffers/0/type"),
        ({"buffers": [{"length": 3}, {"length": 3}]}, "launch-buffer", "/buffers/1"),
        ({"cube_dim": None}, "missing-field", ""),
        ({"cube_dim": [1, 1, 65]}, "launch-cube-dim", "/cube_dim/2"),
        ({"cube_dim": [64, 32, 1]}, "launch-cube-dim", "/cube_dim"),
        ({"shared_bytes": 1 << 20}, "launch-shared-bytes", "/shared_bytes"),
        ({"cluster_dim": [2, 1, 1]}, "launch-cube-count", "/cube_count/0"),
        ({"cluster_dim": [0, 1, 1]}, "launch-cluster-dim", "/cluster_dim"),
        ({"cooperative": True, "cube_count": [100_000, 1, 1]}, "launch-cube-count", "/cube_count"),
        (
            {"buffers": [{"values": [n], "type": "f32", "allocation": 0} for n in (1, 2)]},
            "launch-overlap",
            "/buffers/1",
        ),
        ({"scalars": {"n": 3}}, "launch-field", "/scalars"),
    ],
)
def test_a_launch_that_does_not_fit_is_refused(server, changes, code, pointer):
    found = refusal(server.post("run", kernel=cuda(), launch=scale_launch(**changes)))
    assert (found["code"], found["pointer"]) == (code, f"/launch{pointer}"), found


@pytest.mark.parametrize(
    ("directives", "changes", "words"),
    [
        (".reqntid 16, 2", {}, "`.reqntid` requires the `cube_dim` [16, 2, 1]"),
        (".maxntid 4, 4", {}, "at most 16 units"),
        (".reqnctapercluster 2", {"cluster_dim": [1, 1, 1]}, "`cluster_dim` [2, 1, 1]"),
        (".explicitcluster", {}, "Add `cluster_dim`"),
        (".maxclusterrank 2", {"cluster_dim": [4, 1, 1]}, "from 1 to 2 cubes"),
    ],
)
def test_the_entrys_directives_bound_the_launch(server, directives, changes, words):
    answer = server.post("run", kernel=ptx(directives, target="sm_90"), launch=fill_launch(**changes))
    assert words in refusal(answer)["message"]


def test_the_other_forms_take_no_args(server):
    answer = server.post("run", kernel=kernels.scale(), launch=kernels.launch() | {"cube_dim": [1, 1, 1]})
    assert refusal(answer)["pointer"] == "/launch/cube_dim"


def test_a_race_is_told_in_cudas_words(server):
    launch = scale_launch(cube_dim=[64, 1, 1], buffers=[{"length": 64}], args=[POINTER])
    answer = server.ok("run", kernel=cuda(REVERSE, file="r.cu"), launch=launch, counters=True)
    (race,) = answer["findings"]
    assert (race["array"], race["index"], race["message"].endswith("`__syncthreads()` between them.")) == (
        "staged",
        63,
        True,
    )
    places = [(each["pointer"], each["line"], each["source"]["file"], each["op"][:9]) for each in race["accesses"]]
    assert places == [("/kernel/text", 4, "r.cu", "ld.shared"), ("/kernel/text", 3, "r.cu", "st.shared")]
    assert [op["line"] for op in answer["counters"]["ops"] if "global_store_requests" in op["counts"]] == [4]


def test_a_finding_is_at_the_innermost_line_of_the_users_own_text(server):
    headers = {"put.h": "__device__ inline void put(float* p) { *p = 1; }"}
    text = '#include "put.h"\n__device__ void step(float* x) { put(x + 3); }\n__global__ void k(float* x) { step(x); }'
    (found,) = server.ok("run", kernel=cuda(text, headers=headers), launch=scale_launch(args=[POINTER]))["findings"]
    chain = [(frame["file"], frame["line"], frame["function"]) for frame in found["source"]["chain"]]
    assert (found["line"], chain) == (2, [("put.h", 1, "put"), ("kernel.cu", 2, "step"), ("kernel.cu", 3, "k")])


def test_ptx_with_no_types_counts_bytes_and_names_its_own_line(server):
    (found,) = server.ok("run", kernel=ptx(), launch=fill_launch(buffers=[{"data": "AAAAAA=="}]))["findings"]
    assert (found["line"], found["op"], "source" in found) == (12, "st.global.u32 [%rd1], %r0", False)
    assert ("`out`[byte 4]" in found["message"], "it has 4 bytes" in found["message"]) == (True, True)


def test_ptx_names_the_source_that_its_loc_gives(server):
    kernel = ptx(body=".loc 1 40 5")
    kernel["text"] += '.file 1 "d\\303\\251j\\303\\240.py"\n'
    (found,) = server.ok("run", kernel=kernel, launch=fill_launch(cube_dim=[33, 1, 1]))["findings"]
    assert (found["line"], found["source"]["file"], found["source"]["line"]) == (12, "déjà.py", 40)


def test_what_the_simulator_lacks_is_refused_at_the_users_line(server):
    text = "__global__ void k(float* x) {\n  *x = *(float*)malloc(4);\n}"
    found = refusal(server.post("run", kernel=cuda(text), launch=scale_launch(args=[POINTER])))
    assert (found["code"], found["pointer"], found["line"]) == ("unsupported-ptx", "/kernel/text", 2)


def test_a_text_may_have_a_byte_order_mark_and_windows_line_ends(server):
    def saved(text):
        return "\ufeff" + text.replace("\n", "\r\n")

    kernel = cuda(saved('#include "a.h"\n' + SCALE), headers={"a.h": saved("#define factor \\\n  by\n")})
    assert server.ok("run", kernel=kernel, launch=scale_launch())["buffers"][0]["values"] == [2.5, 5, 7.5]
    kernel = ptx() | {"text": saved(ptx()["text"])}
    assert server.ok("run", kernel=kernel, launch=fill_launch(cube_dim=[33, 1, 1]))["findings"][0]["line"] == 12


@pytest.mark.parametrize(
    ("array", "remedy"), [("extern __shared__ int s[]", "`shared_bytes` is 8: raise"), ("__shared__ int s[2]", "Guard")]
)
def test_an_overrun_of_dynamic_shared_memory_names_its_size(server, array, remedy):
    text = f"__global__ void k(int* x) {{ {array}; s[threadIdx.x] = 1; __syncthreads(); *x = s[*x]; }}"
    launch = scale_launch(args=[{"buffer": 0}], shared_bytes=8)
    assert remedy in server.ok("run", kernel=cuda(text), launch=launch)["findings"][0]["message"]
