"""Binary and compressed bodies, and compiles by hash. The bodies are put together here as the manual says."""

import base64
import gzip
import json

import numpy as np
import pytest
from blake3 import blake3

import cubekiln
from tests.support.kernels import launch, misspelt, places, scale, stores_then_loads

BINARY = {"Content-Type": "application/vnd.cubekiln.run"}
GZIP = {"Content-Encoding": "gzip"}
MB = 1 << 20


def floats(*values):
    return np.float32(values).tobytes()


def binary_body(kernel, buffers, attachment=b"", **fields):
    text = json.dumps({"kernel": kernel, "launch": launch() | {"buffers": buffers}, **fields}).encode()
    return b"cubekiln" + len(text).to_bytes(8, "little") + text + attachment


def post_binary(server, *arguments, **fields):
    return server.http.post("/v1/run", content=binary_body(*arguments, **fields), headers=BINARY)


def run_binary(server, *arguments, **fields):
    """The answer, and the bytes that it has for each buffer."""
    response = post_binary(server, *arguments, **fields)
    body = response.content
    assert (body[:8], response.headers["Content-Type"]) == (b"cubekiln", BINARY["Content-Type"]), body[:500]
    end = 16 + int.from_bytes(body[8:16], "little")
    answer = json.loads(body[16:end])
    return answer, [body[end + each["at"] :][: each["size"]] if "at" in each else None for each in answer["buffers"]]


@pytest.fixture
def small(serve):
    return serve("--max-body-mb", 1, "--run-buffers-mb", 4)


@pytest.mark.parametrize("gap", range(4))
def test_only_a_buffer_that_changed_comes_back_wherever_its_bytes_lie(server, gap):
    buffers = [{"size": 12, "at": gap + 32}, {"size": 32, "at": gap}]
    answer, contents = run_binary(server, stores_then_loads(), buffers, bytes(gap) + floats(*range(7, 15), 1, 2, 3))
    assert contents == [floats(2.5, 7, 3), None]
    assert answer["buffers"][1] == {"name": "y", "type": "f32", "size": 32}


def test_a_written_buffer_that_stays_as_it_was_does_not_come_back(server):
    assert run_binary(server, scale("k"), [{"size": 8, "at": 0}], floats(0, np.inf))[1] == [None]


def test_a_never_written_buffer_needs_no_bytes(server):
    answer, contents = run_binary(server, stores_then_loads(), [{"size": 16, "initialised": False}, {"values": [5]}])
    assert (contents, answer["buffers"][0]["unwritten"]) == ([floats(2.5, 5, 0, 0), None], [[8, 16]])
    assert answer["buffers"][1]["values"] == [5]


def test_a_buffer_that_was_left_out_comes_back_with_the_bytes_that_it_shares(server):
    buffers = [{"size": 12, "at": 0, "allocation": 0}, {"size": 4, "allocation": 0, "offset": 8}]
    assert run_binary(server, stores_then_loads(), buffers, floats(1, 2, 3))[1] == [floats(2.5, 3, 3), floats(3)]


def test_json_may_give_a_size_too(server):
    answer = server.ok("run", kernel=scale("k"), launch=launch() | {"buffers": [{"size": 4}]})
    assert answer["buffers"] == [{"name": "x", "type": "f32", "data": base64.b64encode(bytes(4)).decode()}]
    refused = server.post("run", kernel=scale("k"), launch=launch() | {"buffers": [{"size": 0, "at": 0}]})
    assert places(refused.json()) == {("launch-buffer", "/launch/buffers/0/at")}


@pytest.mark.parametrize(
    ("buffer", "code", "field"),
    [
        ({"size": 8, "at": 4}, "launch-buffer", "/at"),
        ({"size": 4, "at": -4}, "launch-buffer", "/at"),
        ({"values": [1], "at": 0}, "launch-buffer", "/at"),
        ({"values": [1], "size": 4}, "launch-buffer", ""),
        ({"size": -4, "at": 4}, "launch-buffer-size", "/size"),
        ({"size": 6, "at": 0}, "launch-buffer-size", "/size"),
        ({"size": 1 << 70}, "launch-too-large", "/size"),
    ],
)
def test_a_buffer_that_does_not_fit_is_refused(server, buffer, code, field):
    assert places(post_binary(server, scale("k"), [buffer], bytes(8)).json()) == {(code, f"/launch/buffers/0{field}")}


@pytest.mark.parametrize("length", [8, 15, 40])
def test_a_binary_body_that_is_cut_short_is_refused(server, length):
    answer = server.http.post("/v1/run", content=binary_body(scale(), [])[:length], headers=BINARY)
    assert (answer.status_code, places(answer.json())) == (400, {("cut-short", "")})


def test_a_run_whose_child_is_lost_gets_a_binary_answer(serve):
    answer, _ = run_binary(serve("--job-memory-mb", 256), scale("k"), [{"length": 1 << 24}])
    assert (answer["status"], "256 MB of memory" in answer["reason"]) == ("inconclusive", True)


def test_buffers_have_their_own_limit_and_a_refusal_names_it(small):
    x = np.arange(MB, dtype=np.float32)
    with cubekiln.Client(small.url) as client:
        (after,) = client.run(scale("k"), [x], {"factor": 2}, 1).buffers
        np.testing.assert_array_equal(after, np.concatenate([2 * x[:64], x[64:]]))
        for items in MB + 1, 3 * MB:
            with pytest.raises(cubekiln.KernelError, match="--run-buffers-mb"):
                client.run(scale("k"), [np.ones(items, np.float32)], {"factor": 2}, 1)
    as_json = small.post("run", kernel=scale(), launch=launch(*[1] * MB))
    assert (as_json.status_code, "4 MB in all if they go in a binary body" in as_json.text) == (413, True)
    assert "--max-body-mb" in post_binary(small, scale("k" * MB), []).text
    assert small.http.post("/v1/compile", content=bytes(MB + 1), headers=BINARY).status_code == 413


def test_a_binary_run_crosses_redis(serve, redis, work):
    work()
    x = np.arange(MB // 4, dtype=np.float32)
    with cubekiln.Client(serve("--redis-url", redis.url, "--workers", 0).url) as client:
        (after,) = client.run(scale("k"), [x], {"factor": -1}, len(x) // 64).buffers
    np.testing.assert_array_equal(after, -x)


def test_instructions_are_counted_as_the_counters_do(server):
    request = {"kernel": scale("k"), "launch": launch()}
    counted = server.ok("run", **request, count_instructions=True)
    assert counted["instructions"] == server.ok("run", **request, counters=True)["counters"]["totals"]["instructions"]
    assert "counters" not in counted


@pytest.mark.parametrize("padding", [0, 3 * MB])
def test_a_compressed_body_is_the_same_request(server, padding):
    body = json.dumps({"kernel": scale()}).encode() + b" " * padding
    first = server.http.post("/v1/compile", content=gzip.compress(body), headers=GZIP).json()
    assert server.http.get(f"/v1/compile/{blake3(body).hexdigest()}").json() == first | {"cache": "hit"}


def test_the_limit_is_on_the_decompressed_body(small):
    def status(size):
        body = json.dumps({"kernel": scale("k")}).encode().ljust(size)
        return small.http.post("/v1/verify", content=gzip.compress(body, 1), headers=GZIP).status_code

    assert [status(size) for size in (MB, MB + 1, 100 * MB)] == [200, 413, 413]


@pytest.mark.parametrize(
    ("coding", "body", "status", "code"),
    [
        ("gzip", b"{}", 400, "not-gzip"),
        ("gzip", gzip.compress(b"{}", mtime=0)[:-1], 400, "not-gzip"),
        ("gzip", gzip.compress(b"{}", mtime=0) + b"more", 400, "not-gzip"),
        ("br", b"{}", 415, "unknown-encoding"),
        ("identity", b"{}", 422, "missing-field"),
    ],
)
def test_a_wrong_encoding_is_refused(server, coding, body, status, code):
    answer = server.http.post("/v1/compile", content=body, headers={"Content-Encoding": coding})
    assert (answer.status_code, answer.json()["diagnostics"][0]["code"]) == (status, code)


def test_a_hash_answers_only_for_a_body_that_compiled_and_outlives_a_restart(serve):
    server = serve("--token", "sesame")
    good, bad = (json.dumps({"kernel": kernel, "outputs": ["cubin"]}).encode() for kernel in (scale(), misspelt()))

    def by_hash(body):
        return server.http.get(f"/v1/compile/{blake3(body).hexdigest()}")

    assert by_hash(good).status_code == 401
    server.http.headers["Authorization"] = "Bearer sesame"
    assert places(by_hash(good).json()) == places(server.http.get("/v1/compile/zz").json()) == {("no-such-hash", "")}
    compiled, _ = (server.http.post("/v1/compile", content=body).json() for body in (good, bad))
    server.stop()
    server.start().wait()
    assert by_hash(good).json() == compiled | {"cache": "hit"}
    assert [by_hash(body).status_code for body in (bad, good + b" ")] == [404, 404]
