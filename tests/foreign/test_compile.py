"""What a compile of PTX or CUDA C++ gives, and how it refuses."""

import io
import zipfile

import pytest

from ir import limits
from tests.support.daemons import eventually
from tests.support.foreign import REVERSE, SCALE, cuda, fill_launch, ptx, refusal

OVERLOADS = """namespace ns {
__global__ void fill(int* x) { __shared__ int s[99]; s[threadIdx.x] = 1; __syncthreads(); *x = s[3]; }
__global__ void fill(float* x, unsigned n) { *x = n; }
template <class T, int N> __global__ void splat(T* __restrict__ out, T value) { out[N] = value; }
extern "C" __global__ void plain() {}
}"""


def test_each_form_has_only_its_own_outputs(server):
    every = ["cuda", "ptx", "cubin", "ir", "listing"]
    of_cuda, of_ptx = (server.ok("compile", kernel=kernel, outputs=every) for kernel in (cuda(), ptx()))
    assert (of_cuda["cuda"], of_ptx["ptx"]) == (SCALE, ptx()["text"])
    assert set(of_ptx["links"]) == {"ptx", "cubin", "sass", "map"} == set(of_cuda["links"]) - {"cuda"}
    assert not {"ir", "listing"} & of_cuda.keys() | {"cuda"} & of_ptx.keys()
    assert refusal(server.http.get(f"/v1/artifacts/{of_ptx['key']}/ir"), 404)["code"] == "no-such-output"
    assert '.file\t1 "kernel.cu"' in of_cuda["ptx"]


def test_the_key_covers_the_headers_but_not_the_layout(server):
    def compiled(factor, **more):
        text = '#include "k.h"\n__global__ void k(int* x) { *x *= K; }'
        return server.ok("compile", kernel=cuda(text, headers={"k.h": f"#define K {factor}"}, **more))

    first, same, other = compiled(3), compiled(3, file="kernel.cu"), compiled(5)
    assert (same["key"], same["cache"]) == (first["key"], "hit")
    assert other["ptx"] != first["ptx"]


def test_the_manifest_describes_each_parameter(server):
    text = """struct S { int a; float* p; };
    using Real = double;
    extern "C" __global__ void __launch_bounds__(128) k(const float4* __restrict__ v, /* a, b */ unsigned char bytes[],
        Real* hidden, float** table, S s, bool flag, long long int big, Real real) {}"""
    manifest = server.ok("compile", kernel=cuda(text))["manifest"]
    assert [
        tuple(each[field] for field in ("name", "type", "bytes", "element", "lanes")) for each in manifest["parameters"]
    ] == [
        ("v", "pointer", 8, "f32", 4),
        ("bytes", "pointer", 8, "u8", 1),
        ("hidden", "pointer", 8, None, None),
        ("table", "pointer", 8, None, None),
        ("s", "struct", 16, None, None),
        ("flag", "bool", 1, None, None),
        ("big", "i64", 8, None, None),
        ("real", "f64", 8, None, None),
    ]
    assert (manifest["launch_bounds"]["most_units"], manifest["cube_dim"]) == (128, [0, 0, 0])


@pytest.mark.parametrize(
    ("entry", "symbol", "shared_bytes"),
    [
        ("ns::fill(int*)", "_ZN2ns4fillEPi", 396),
        ("fill(float *, unsigned int)", "_ZN2ns4fillEPfj", 0),
        ("_ZN2ns4fillEPfj", "_ZN2ns4fillEPfj", 0),
        ("ns::splat<short, 1 + 2>", "_ZN2ns5splatIsLi3EEEvPT_S1_", 0),
        ("plain", "plain", 0),
    ],
)
def test_an_entry_goes_by_any_of_its_names_and_has_its_own_resources(server, entry, symbol, shared_bytes):
    answer = server.ok("compile", kernel=cuda(OVERLOADS, entry=entry))
    assert (answer["manifest"]["entry"], answer["resources"]["shared_bytes"]) == (symbol, shared_bytes)


@pytest.mark.parametrize(
    ("kernel", "code", "pointer", "line", "words"),
    [
        (cuda(OVERLOADS), "ambiguous-entry", "", None, "`ns::fill(int*)`"),
        (cuda(OVERLOADS, entry="fill"), "ambiguous-entry", "/entry", None, "2 kernels of that name"),
        (cuda(OVERLOADS, entry="fil"), "no-entry", "/entry", None, "`plain`"),
        (cuda(OVERLOADS, entry="ns::splat<nothing>"), "nvrtc-error", "/entry", None, "nothing"),
        (cuda("template <class T> __global__ void k() {}"), "no-entry", "/text", None, "scale<float>"),
        (cuda(SCALE.replace("*= factor", "*= facto")), "nvrtc-error", "/text", 3, '"facto" is undefined'),
        (cuda('#include "a/b.h"', headers={"a/b.h": "\nbad;"}), "nvrtc-error", "/headers/a~1b.h", 2, "NVRTC says"),
        (cuda("#include <vector>"), "nvrtc-error", "/text", 1, "can be included"),
        (cuda(SCALE.replace("x[i] *= factor", 'asm("bogus.op;")')), "assembler-error", "/text", 3, "'.op'"),
        (cuda("__device__ void f();\n__global__ void k() { f(); }"), "assembler-error", "/text", None, "'f()'"),
        (
            cuda("__global__ void k(int* x) { int a[1 << 20]; a[*x] = 1; *x = a[x[1]]; }"),
            "local-memory",
            "/text",
            None,
            "Shrink",
        ),
        (cuda("__global__ void k(uint32_t n) {}"), "nvrtc-error", "/text", 1, "Include <cstdint>"),
        (cuda(file="-I"), "bad-value", "/file", None, "relative path"),
        (cuda(headers={"../up.h": ""}), "bad-value", "/headers/..~1up.h", None, "relative path"),
        (cuda(file='a".cu'), "bad-value", "/file", None, "relative path"),
        (cuda(file="/etc/k.cu"), "bad-value", "/file", None, "relative path"),
        (cuda(SCALE + "\0 more"), "bad-value", "/text", None, "NUL"),
        (ptx(headers={}), "unknown-field", "/headers", None, "not a field"),
        (ptx(version="99.0"), "ptx-version", "/text", 1, "PTX 99.0"),
        (ptx(version="8.7", target="sm_120a"), "needs-architecture", "/text", 2, "Set `target` to sm_120"),
        (ptx(body="add.u32 %r0, %r9, 1;"), "assembler-error", "/text", 11, "assembler says"),
        ({"format": "ptx", "text": "int main() {}"}, "not-ptx", "/text", None, "`.version`"),
    ],
)
def test_a_refusal_points_at_its_cause(server, kernel, code, pointer, line, words):
    found = refusal(server.post("verify", kernel=kernel))
    assert (found["code"], found["pointer"], found["line"]) == (code, f"/kernel{pointer}", line), found
    assert words in found["message"]


def test_the_other_kernels_are_not_compiled_and_the_lines_stay(server):
    text = """__global__ void other(int* x) { if (*x == '}') { wrong("}"); } // }
    }
    __global__ void guarded(int* x) {
    #define STEP 2
    }
    template <int N> __global__ void general() {}
    template __global__ void general<1>();
    __global__ void wanted(int* x) { *x = STEP; int unused; }"""
    answer = server.ok("compile", kernel=cuda(text, entry="wanted"))
    assert [warning["line"] for warning in answer["diagnostics"]] == [8]
    assert refusal(server.post("compile", kernel=cuda(text, entry="other")))["line"] == 1


def test_code_for_one_chip_runs_on_no_later_one(server):
    assert refusal(server.post("compile", kernel=ptx(target="sm_90a"), target="sm_120"))["code"] == "needs-architecture"
    assert server.post("compile", kernel=ptx(target="sm_90"), target="sm_120").is_success


def test_nvrtcs_errors_and_warnings_have_columns(server):
    error = refusal(server.post("compile", kernel=cuda("__global__ void k() { int x = y; }", file="src/k.cu")))
    assert [error["source"][field] for field in ("file", "line", "column")] == ["src/k.cu", 1, 31]
    (warning,) = server.ok("verify", kernel=cuda("__global__ void k() {\n  int unused;\n}"))["diagnostics"]
    assert (warning["code"], warning["line"], warning["source"]["column"]) == ("nvrtc-warning", 2, 7)


def test_an_error_inside_a_library_points_at_the_users_line(server):
    text = "#include <type_traits>\n\n__global__ void k() { std::make_unsigned<float>::type x; }"
    found = refusal(server.post("compile", kernel=cuda(text)))
    assert (found["pointer"], found["line"]) == ("/kernel/text", 3)


def test_headers_find_each_other_and_the_standard_ones(server):
    headers = {"src/a.h": '#include "../lib/b.h"', "lib/b.h": '#include "c.h"', "lib/c.h": "#include <stdint.h>"}
    text = (
        '#include "a.h"\n#include <cuda_fp16.h>\n#include <cstdio>\n__global__ void k(uint8_t* x, half h) { *x = h; }'
    )
    manifest = server.ok("compile", kernel=cuda(text, headers=headers, file="src/k.cu"))["manifest"]
    assert [each["element"] or each["type"] for each in manifest["parameters"]] == ["u8", "f16"]


def test_a_text_past_its_limit_is_refused(server):
    kernel = cuda(headers={"big.h": " " * limits.MAX_CUDA_BYTES})
    assert refusal(server.post("compile", kernel=kernel), 413)["code"] == "text-too-large"
    assert server.http.get("/v1/capabilities").json()["limits"]["cuda_bytes"] == limits.MAX_CUDA_BYTES


def test_the_map_links_a_users_line_to_its_ptx_and_sass(server):
    answer = server.ok("compile", kernel=cuda(REVERSE), outputs=["map", "ptx", "sass"])
    of_line_3 = {number for number, place in enumerate(answer["places"]) if place["line"] == 3}

    def lines(output):
        pairs = zip(answer[output].splitlines(), answer["map"][output], strict=True)
        return " ".join(line for line, op in pairs if op in of_line_3)

    assert answer["map"]["cuda"][2] in of_line_3
    assert ("st.shared" in lines("ptx"), "ld.shared" in lines("ptx")) == (True, False)
    assert ("STS" in lines("sass"), "LDS" in lines("sass")) == (True, False)


def test_a_batch_takes_both_forms(server):
    items = [{"kernel": cuda(), "targets": ["sm_80", "sm_90"]}, {"kernel": ptx()}, {"kernel": cuda("bad")}]
    url = f"/v1/batches/{server.ok('batches', items=items)['id']}"
    page = eventually(lambda: (page := server.http.get(url).json())["state"] == "done" and page)
    assert [item["status"] for item in page["items"]] == ["ok", "ok", "ok", "error"]
    names = zipfile.ZipFile(io.BytesIO(server.http.get(f"{url}/archive").content)).namelist()
    assert {"by-name/scale/sm_80/kernel.cu", "by-name/fill/sm_90/kernel.cubin"} <= set(names)


def test_a_server_with_no_inline_asm_takes_neither_form_even_by_key(serve):
    permissive = serve()
    key = permissive.ok("compile", kernel=ptx())["key"]
    permissive.stop()
    strict = serve("--no-inline-asm")
    answers = [strict.post(route, kernel=kernel) for route in ("verify", "compile") for kernel in (cuda(), ptx())]
    answers.append(strict.post("run", key=key, launch=fill_launch()))
    answers.append(strict.http.get(f"/v1/artifacts/{key}/map"))
    assert {refusal(answer)["code"] for answer in answers} == {"asm-disabled"}
