"""Limits, lost children, tokens, logs and metrics, on one machine."""

import json
import re
import signal
import time
from functools import partial
from http.client import HTTPConnection
from urllib.error import HTTPError
from urllib.request import urlopen

import psutil
import pytest

from tests.support.daemons import Server, eventually
from tests.support.kernels import endless, launch, places, scale, slow, with_asm


def busy_child(server):
    """The child that has the job, once no other is still starting."""

    def the_only_one_at_work():
        before = {child: sum(child.cpu_times()[:2]) for child in server.children}
        time.sleep(0.1)
        busy = [child for child, spent in before.items() if sum(child.cpu_times()[:2]) > spent]
        return len(busy) == 1 and busy[0]

    eventually(lambda: server.metric("cubekiln_queued_jobs"))
    return eventually(the_only_one_at_work)


@pytest.mark.parametrize(
    ("flags", "code"), [(("--compile-seconds", 1), "compile-time"), (("--job-memory-mb", 256), "compile-memory")]
)
def test_a_costly_kernel_is_refused_and_costs_only_its_child(serve, flags, code):
    server = serve(*flags)
    answer = server.post("compile", kernel=slow(20_000))
    assert (answer.status_code, places(answer.json())) == (422, {(code, "/kernel")})
    assert server.ok("compile", kernel=scale())["cache"] == "miss"
    assert len(server.children) == 1


def test_a_job_outlives_a_crash_of_its_child_but_not_three(serve, clients):
    server = serve()
    answer = clients.submit(server.post, "compile", kernel=slow())
    busy_child(server).kill()
    assert answer.result().status_code == 200
    # Each try of the run makes one lookup. The child that was killed above may or may not have made its own.
    lookups = partial(server.metric, "cubekiln_cache_lookups_total", layer="memory")
    before = lookups()
    answer = clients.submit(server.post, "run", kernel=endless(), launch=launch())
    for tries in range(1, 4):
        eventually(lambda: lookups() == before + tries)  # noqa: B023
        busy_child(server).kill()
        eventually(lambda: server.metric("cubekiln_child_failures_total", cause="crash") == 1 + tries)  # noqa: B023
    assert answer.result().status_code == 500
    assert "died 3 times" in answer.result().json()["detail"]


def test_a_busy_child_dies_with_its_server(serve, clients):
    server = serve()
    clients.submit(server.post, "run", kernel=endless(), launch=launch())
    eventually(lambda: server.metric("cubekiln_compilations_total"))
    child = busy_child(server)
    server.kill()

    def is_gone():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert eventually(is_gone)


def test_a_run_ends_when_its_client_leaves(serve):
    server = serve("--run-seconds", 1000, "--run-steps", 10**12)
    assert "--run-steps is lowered to 20,000,000" in server.log
    assert server.http.get("/v1/capabilities").json()["limits"]["run_steps"] == 20_000_000
    client = HTTPConnection(server.url.removeprefix("http://"))
    client.request("POST", "/v1/run", json.dumps({"kernel": endless(), "launch": launch()}))
    eventually(lambda: server.metric("cubekiln_compilations_total"))
    client.close()
    assert server.ok("run", kernel=scale(), launch=launch())["status"] == "ok"
    assert server.metric("cubekiln_requests_total", route="/v1/run", status="499") == 1
    assert server.metric("cubekiln_queued_jobs") == 0


def test_the_log_says_when_and_where_it_listens(tmp_path):
    server = Server(tmp_path, "--workers", 1, "--port", 0).start()
    try:
        ready = eventually(lambda: re.search(r'"url":"([^"]+)"', server.log))
        with urlopen(f"{ready[1]}/healthz") as answer:
            assert answer.status == 200
        assert server.stop(signal.SIGINT) == 0
    finally:
        server.kill()


def test_sigterm_lets_a_request_finish(serve, clients):
    server = serve()
    answer = clients.submit(server.post, "compile", kernel=slow())
    busy_child(server)
    assert server.stop() in (0, -signal.SIGTERM)
    assert answer.result().status_code == 200


def test_a_full_queue_is_a_429_but_hits_are_still_served(serve, clients):
    server, cached = serve("--max-queue", 1), scale()
    server.ok("compile", kernel=cached)
    clients.submit(server.post, "run", kernel=endless(), launch=launch())
    busy_child(server)
    answer = server.post("compile", kernel=scale())
    assert (answer.status_code, answer.headers["retry-after"]) == (429, "1")
    assert server.ok("compile", kernel=cached)["cache"] == "hit"


def test_a_body_past_the_limit_is_a_413(serve):
    server, body = serve("--max-body-mb", 1), json.dumps({"kernel": scale()}).encode()
    assert server.http.post("/v1/compile", content=body.ljust(1 << 20)).status_code == 200
    for content in body.ljust((1 << 20) + 1), iter([body, b" " * (8 << 20)]):
        answer = server.http.post("/v1/compile", content=content)
        assert (answer.status_code, places(answer.json())) == (413, {("too-large", "")})
    with pytest.raises(HTTPError, match="413"):  # This client sends all of it before it reads.
        urlopen(f"{server.url}/v1/compile", bytes(32 << 20))


def test_asm_can_be_refused_even_when_it_is_cached(serve):
    kernel = with_asm("membar.gl;")
    key = serve().ok("run", kernel=kernel, launch=launch())["key"]
    strict = serve("--no-inline-asm")
    assert places(strict.post("run", key=key, launch=launch()).json()) == {("asm-disabled", "/key")}
    assert strict.http.get(f"/v1/artifacts/{key}/map").json()["diagnostics"][0]["code"] == "asm-disabled"
    for answer in strict.post("compile", kernel=kernel), strict.post("run", kernel=kernel, launch=launch()):
        assert (answer.status_code, answer.json()["diagnostics"][0]["pointer"]) == (422, "/kernel/body/5")
    assert strict.finished(strict.ok("batches", items=[{"kernel": kernel}])["id"])["counts"]["error"] == 1


def test_tokens(serve):
    server = serve(env={"CUBEKILN_TOKEN": "first-secret second-secret"})
    paths = server.http.get("/openapi.json").json()["paths"]
    for path, (method,) in paths.items():
        for headers in {}, {"Authorization": "Bearer first"}, {"Authorization": b"Bearer \xe9"}:
            answer = server.http.request(method, path, headers=headers)
            assert answer.status_code == (200 if path in ("/healthz", "/livez") else 401), path
    assert server.post("verify").headers["www-authenticate"] == "Bearer"
    for token in "first-secret", "second-secret":
        server.http.headers["Authorization"] = f"Bearer {token}"
        assert server.post("verify", kernel=scale()).status_code == 200
    kernel = scale()
    assert [server.ok("compile", kernel=kernel)["cache"] for _ in range(3)] == ["miss", "hit", "hit"]
    for wrong in "Bearer first", "Basic first-secret":
        server.http.headers["Authorization"] = wrong
        assert server.post("compile", kernel=kernel).status_code == 401
    assert "secret" not in server.log + str(server.children[0].environ().get("CUBEKILN_TOKEN"))


def test_a_request_is_logged_and_counted_under_its_id(server):
    before = server.metric("cubekiln_requests_total", route="/v1/batches/{id}", status="404")
    answer = server.http.get("/v1/batches/none", headers={"X-Request-ID": "mine-1"})
    assert answer.headers["x-request-id"] == "mine-1"
    eventually(lambda: "mine-1" in server.log)
    line = next(json.loads(line) for line in server.log.splitlines() if "mine-1" in line)
    assert (line["event"], line["path"], line["status"]) == ("request", "/v1/batches/none", 404)
    assert server.metric("cubekiln_requests_total", route="/v1/batches/{id}", status="404") == before + 1
    assert server.http.get("/healthz", headers={"X-Request-ID": "<b>"}).headers["x-request-id"].isalnum()
