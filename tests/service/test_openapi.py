"""The published description: it is complete and true. `tests/web` uses it in a browser."""

import re
import subprocess
from pathlib import Path

import jsonschema_rs
import pytest

from tests.support.daemons import CUBEKILN, environment


def examples(document):
    for path, methods in document["paths"].items():
        for operation in methods.values():
            if body := operation.get("requestBody", {}).get("content", {}).get("application/json"):
                for name, example in body["examples"].items():
                    yield path, operation, name, example, int(re.search(r"Gets a (\d+)", example["description"])[1])


def check(document, content, value):
    (described,) = (each for media_type, each in content.items() if "json" in media_type)
    jsonschema_rs.validate(described["schema"] | {"components": document["components"]}, value)


@pytest.fixture(scope="module")
def document(server):
    return server.http.get("/openapi.json").json()


def test_every_reference_resolves_and_every_op_is_described(server, document):
    text = server.http.get("/openapi.json").text
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', text)) <= set(document["components"]["schemas"])
    assert [
        op["name"] for op in server.http.get("/v1/capabilities").json()["ops"] if f'"{op["name"]}"' not in text
    ] == []


def test_examples_and_their_answers_fit_their_schemas(server, document):
    for path, operation, name, example, status in examples(document):
        answer = server.http.post(path, json=example["value"])
        assert answer.status_code == status, (path, name, answer.text)
        check(document, operation["responses"][str(status)]["content"], answer.json())
        if status == 200:
            check(document, operation["requestBody"]["content"], example["value"])


def test_schemathesis_finds_no_server_error(serve, tmp_path):
    server = serve("--run-steps", 10_000)
    server.http.get("/openapi.json")  # On a busy machine, making it takes longer than Schemathesis waits.
    # A 503 is documented: it is the answer to a run that asks for a GPU.
    (tmp_path / "schemathesis.toml").write_text(
        '[checks]\nnot_a_server_error.expected-statuses = ["2xx", "3xx", "4xx", "503"]'
    )
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [Path(CUBEKILN).with_name("schemathesis"), "run", f"{server.url}/openapi.json", "--checks", checks]
    command += ["--seed", "1", "--max-examples", "10", "--phases", "examples,fuzzing", "--suppress-health-check", "all"]
    run = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stdout + run.stderr
    assert server.metric("cubekiln_requests_total", route="/v1/compile") > 10
