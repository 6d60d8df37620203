import base64
import json
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import pytest

from ir.limits import MAX_DEPTH
from tests.support.kernels import example, launch, misspelt, places, scale, with_asm

OUTPUTS = ["cuda", "ptx", "cubin", "sass", "ir", "listing"]


def refusal(answer, status):
    assert (answer.status_code, answer.headers["content-type"]) == (status, "application/problem+json"), answer.text
    problem = answer.json()
    assert (problem["status"], problem["detail"]) == (status, problem["diagnostics"][0]["message"])
    return problem


def test_a_miss_then_a_hit(server):
    kernel = scale()
    before = server.metric("cubekiln_requests_total", route="/v1/compile", status="200")
    first, second, third = (server.ok("compile", kernel=kernel) for _ in range(3))
    assert third == second  # From here on the answer is kept whole.
    assert server.metric("cubekiln_requests_total", route="/v1/compile", status="200") == before + 3
    assert set(first) == {"key", "cache", "compiler", "links", "manifest", "resources", "diagnostics", "cuda", "ptx"}
    assert (first["cache"], second) == ("miss", first | {"cache": "hit"})
    assert f".entry {first['manifest']['entry']}(" in first["ptx"]
    assert ".target sm_90a" in first["ptx"]
    assert first["resources"]["registers"] > 0


def test_every_output_is_in_the_answer_and_under_its_key(server):
    answer = server.ok("compile", kernel=scale(), outputs=OUTPUTS)
    raw = {name: server.http.get(f"/v1/artifacts/{answer['key']}/{name}") for name in OUTPUTS}
    assert raw["cubin"].content == base64.b64decode(answer["cubin"])
    assert raw["cubin"].content.startswith(b"\x7fELF")
    assert raw["ir"].json() == answer["ir"]
    assert all(raw[name].text == answer[name] for name in ("cuda", "ptx", "sass", "listing"))
    assert "FMUL" in answer["sass"]
    assert len({fetched.headers["etag"] for fetched in raw.values()}) == len(OUTPUTS)
    assert server.http.get(raw["ptx"].url, headers={"If-None-Match": raw["ptx"].headers["etag"]}).status_code == 304


@pytest.mark.parametrize(
    "path", ["artifacts/0123/ptx", "artifacts/%00/ptx", "artifacts/0/exe", "batches/none", "nothing"]
)
def test_what_does_not_exist_is_a_404(server, path):
    refusal(server.http.get(f"/v1/{path}"), 404)


def test_the_key_covers_names_target_and_options(server):
    kernel = scale()
    options = {"optimize": False, "fma": False, "fast_math": True, "line_info": True, "overlapping_buffers": True}
    changes = [{}, {"kernel": scale()}, {"target": "sm_80"}, *({"options": dict([pair])} for pair in options.items())]
    assert len({server.ok("compile", **{"kernel": kernel} | change)["key"] for change in changes}) == len(changes)


@pytest.mark.parametrize("name", ["scale", "saxpy_cubecl_0_10", "saxpy_cubecl_0_11"])
def test_the_ir_sent_back_is_a_hit(server, name):
    first = server.ok("compile", kernel=example(name), outputs=["ir"])
    second = server.ok("compile", kernel=first["ir"])
    assert (second["key"], second["cache"]) == (first["key"], "hit")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_as_windows_saves_it(server, encoding):
    request = {"kernel": scale()}
    body = json.dumps(request, indent=2).replace("\n", "\r\n").encode(encoding)
    assert server.http.post("/v1/compile", content=body).json()["key"] == server.ok("compile", **request)["key"]


def test_twenty_equal_requests_compile_once(server):
    kernel, before = scale(), server.metric("cubekiln_compilations_total")
    with ThreadPoolExecutor(20) as clients:
        answers = list(clients.map(lambda _: server.ok("compile", kernel=kernel), range(20)))
    assert sorted(answer["cache"] for answer in answers) == ["hit"] * 19 + ["miss"]
    assert server.metric("cubekiln_compilations_total") == before + 1


@pytest.mark.parametrize("backend", ["ptx", "nvrtc"])
def test_occupancy_counts_the_barriers_that_the_assembler_reports(server, backend):
    kernel = with_asm("bar.sync 7;")  # It takes those from 0 to 7, of an SM's 64.
    resources = server.ok("compile", kernel=kernel, options={"backend": backend})["resources"]
    held = {"cubes": 8, "fraction": 0.25, "limited_by": ["barriers"], "registers_less": None, "shared_bytes_less": None}
    assert (resources["barriers"], resources["occupancy"]) == (8, held)


def test_shared_memory_is_among_the_resources(server):
    answer = server.ok("compile", kernel=example("reduce_shared"))
    assert answer["resources"]["shared_bytes"] == answer["manifest"]["shared_bytes"] > 0


@pytest.mark.parametrize("route", ["verify", "compile", "run", "batches"])
@pytest.mark.parametrize("body", [b"", b"{", b'{"kernel": NaN}', b'{"kernel": "\xe9"}', b'{"\\ud800": 1}', b"{} {}"])
def test_what_is_not_json_is_a_400(server, route, body):
    assert places(refusal(server.http.post(f"/v1/{route}", content=body), 400)) == {("not-json", "")}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b" \r\n", "It is empty."),
        (b'{\n  // mine\n  "kernel": {}}', "Remove the comment at line 2, column 3."),
        (b"```json\n{}\n```", "Remove the Markdown fence at line 1, column 1."),
        (b'{"outputs": ["ptx",]}', "Remove the comma after the last item, near line 1"),
        (b'{"kernel": {}, }', "Remove the comma after the last item, near line 1"),
        (b'{"kernel', "Unterminated string starting at line 1, column 2."),
        pytest.param(b"9" * 5000, "An integer has thousands of digits.", id="a long integer"),
    ],
)
def test_a_syntax_error_names_its_cause(server, body, cause):
    assert cause in refusal(server.http.post("/v1/compile", content=body), 400)["detail"]


@pytest.mark.parametrize("route", ["compile", "batches"])
def test_endless_nesting_is_a_413(server, route):
    assert places(refusal(server.http.post(f"/v1/{route}", content=b"[" * 5_000_000), 413)) == {("too-deep", "")}


def test_the_deepest_kernel_compiles_and_comes_back(server):
    kernel = scale()
    *setup, store = kernel["body"]
    for _ in range(MAX_DEPTH - 1):
        store = {"op": "branch.range_loop", "start": "i", "end": "i", "body": [store]}
    answer = server.ok("compile", kernel=kernel | {"body": [*setup, store]}, outputs=["ir"])
    assert server.ok("compile", kernel=answer["ir"])["key"] == answer["key"]
    for _ in range(2):
        store = {"op": "branch.range_loop", "start": "i", "end": "i", "body": [store]}
    assert (
        refusal(server.post("compile", kernel=kernel | {"body": [*setup, store]}), 413)["diagnostics"][0]["code"]
        == "too-deep"
    )


def test_all_errors_come_at_once_with_their_places(server):
    answer = server.post(
        "compile", kernel=misspelt(), targt="x", outputs=["ptx", "exe"], options={"optimise": 1, "fma": 1}
    )
    messages = {d["pointer"]: d["message"] for d in refusal(answer, 422)["diagnostics"]}
    assert set(messages) == {"/targt", "/outputs/1", "/options/optimise", "/options/fma", "/kernel/body/3/op"}
    assert "`target`" in messages["/targt"]
    assert "`optimize`" in messages["/options/optimise"]
    assert "`math.f_mul`" in messages["/kernel/body/3/op"]


def test_errors_are_capped_and_do_not_echo_the_body(server):
    answer = server.post("compile", kernel=scale(), **{f"{n}{'x' * 10_000}": "y" * 10_000 for n in range(300)})
    problem = refusal(answer, 422)
    assert (len(problem["diagnostics"]), problem["truncated"]) == (100, True)
    assert len(answer.content) < 50_000


def test_verify_gives_the_compilers_verdict(server):
    assert server.ok("verify", kernel=example("tma_load")) == {"diagnostics": []}
    assert "sm_90" in refusal(server.post("verify", kernel=example("tma_load"), target="sm_80"), 422)["detail"]
    assert "sm_121" in refusal(server.post("verify", kernel=scale(), target="sm_70"), 422)["detail"]


@pytest.mark.parametrize("backend", ["ptx", "nvrtc"])
def test_broken_asm_is_the_kernels_fault_and_is_pointed_at(server, backend):
    kernel = with_asm("membar.gl;", "bogus.op;", "membar.cta;")
    problem = refusal(server.post("compile", kernel=kernel, options={"backend": backend}), 422)
    assert places(problem) == {("asm-rejected", "/kernel/body/6")}
    assert "'.op'" in problem["detail"]


@pytest.mark.parametrize("backend", ["ptx", "nvrtc"])
@pytest.mark.parametrize(
    ("asm", "said"),
    [("setmaxnreg.dec.sync.aligned.u32 40;", "'setmaxnreg' ignored"), ('.pragma "hurry";', "'hurry' unsupported")],
)
def test_the_answer_says_what_the_assembler_ignored(server, asm, said, backend):
    request = {"kernel": with_asm("membar.gl;", asm), "options": {"backend": backend}}
    miss, hit = (server.ok("compile", **request, outputs=[output]) for output in ("ptx", "cubin"))
    assert (miss["cache"], hit["cache"]) == ("miss", "hit")
    for answer in miss, hit, server.ok("run", **request, launch=launch()):
        (warning,) = answer["diagnostics"]
        assert (warning["code"], warning["pointer"]) == ("assembler-warning", "/kernel/body/6")
        assert said in warning["message"]


def test_capabilities(server):
    answer = server.http.get("/v1/capabilities").json()
    assert set(answer["formats"]) == {"cubekiln-1", "cubecl-0.10", "cubecl-0.11", "cubecl-0.12", "ptx", "cuda"}
    assert (answer["targets"][0], answer["targets"][-1]) == ("sm_75", "sm_121")
    assert answer["versions"]["nvrtc"] == version("nvidia-cuda-nvrtc")
    assert "tma.load" in {op["name"] for op in answer["ops"]}
    assert "simulator" in answer["devices"]
    limits = answer["limits"]
    assert (limits["body_bytes"] >= 32 << 20, limits["ops"] >= 200_000, limits["region_depth"] >= 48) == (True,) * 3
