"""What jobs leave behind in a child process."""

import json
import subprocess
import sys

import pytest

from app.jobs.messages import Found, Job, Limits, frame
from tests.support.daemons import PATIENCE_SECONDS, environment
from tests.support.kernels import EXAMPLES, example, launch, misspelt, scale, with_asm

CHILD_WITH_A_CENSUS = """
import gc, json, sys
from app.child.main import main

try:
    main()
finally:
    scanned = len(gc.get_objects())
    gc.collect()
    gc.unfreeze()
    print(json.dumps({"scanned": scanned, "leaked": gc.collect()}), file=sys.stderr)
"""


def job(kind, **request):
    """The job, and a miss for the lookup that compiling makes."""
    return [Job(kind, json.dumps(request).encode()), *([] if kind == "verify" else [Found(None)])]


@pytest.fixture(scope="module")
def census():
    messages = [Limits(True, 60, 60, 10**9, 1 << 32, 1 << 20), *job("verify", kernel=misspelt())]
    for path in sorted((EXAMPLES / "kernels").glob("*.json")):
        messages += job("compile", kernel=example(path.stem))
    messages += job("compile", kernel=with_asm("nonsense;")) + job("run", kernel=scale(), launch=launch())
    messages += job("verify", kernel=scale())
    child = subprocess.run(
        [sys.executable, "-c", CHILD_WITH_A_CENSUS],
        input=b"".join(part for message in messages for part in frame(message)),
        env=environment(),
        capture_output=True,
        timeout=PATIENCE_SECONDS,
    )
    assert child.returncode == 0, child.stderr.decode()
    return json.loads(child.stderr)


def test_a_collection_does_not_scan_the_models_that_earlier_jobs_built(census):
    assert census["scanned"] < 100


def test_no_garbage_is_put_beyond_collection(census):
    assert census["leaked"] == 0
