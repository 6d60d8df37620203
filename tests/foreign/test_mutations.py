"""Damaged texts get an answer or a refusal, and never a 500. `CUBEKILN_MUTANTS` asks for more of them."""

import os
import random
import re
from collections import Counter
from pathlib import Path

from app.runtime.gpu.cases import read

MUTANTS = int(os.environ.get("CUBEKILN_MUTANTS", "120"))
TOKEN = re.compile(r"[\w$%]+|[^\w\s]")
NUMBERS = ["0", "1", "-1", "3", "33", "255", "4096", "2147483647", "4294967296", "9" * 30]


def mutated(text, rng):
    """Most changes keep to the text's own words, so that many mutants get past the compilers."""
    code, section, debug = text.partition(".section")
    lines, tokens = code.split("\n"), list(TOKEN.finditer(code))
    at, other = rng.randrange(len(lines)), rng.randrange(len(lines))
    token = rng.choice(tokens)
    match rng.choice(["drop", "copy", "swap", "number", "number", "alike", "alike", "alike", "any", "cut"]):
        case "drop":
            del lines[at]
        case "copy":
            lines.insert(at, lines[other])
        case "swap":
            lines[at], lines[other] = lines[other], lines[at]
        case "cut":
            return text[: rng.randrange(len(text))]
        case kind:
            if kind == "number":
                token, word = rng.choice([each for each in tokens if each[0].isdigit()] or tokens), rng.choice(NUMBERS)
            else:
                word = rng.choice([each for each in tokens if kind == "any" or each[0][:2] == token[0][:2]])[0]
            lines = [code[: token.start()] + word + code[token.end() :]]
    return "\n".join(lines) + section + debug


def test_every_mutant_is_answered(serve):
    """The cases that include a library are left out, since each would take seconds."""
    cases = read(Path(__file__).parents[1] / "cases/data/foreign.jsonl.xz")
    quick = [case for case in cases if "#include" not in case["kernel"]["text"]]
    server = serve("--run-steps", 5000)
    outcomes = Counter()
    for seed in range(MUTANTS):
        case = quick[seed % len(quick)]
        kernel = case["kernel"] | {"text": mutated(case["kernel"]["text"], random.Random(seed))}
        answer = server.post("run", kernel=kernel, target=case["target"], launch=case["launch"], counters=True)
        assert answer.status_code in (200, 413, 422), (seed, case["name"], answer.text)
        outcomes[answer.json()["status"] if answer.is_success else answer.json()["diagnostics"][0]["code"]] += 1
    assert {"ok", "fault", "nvrtc-error", "assembler-error"} <= outcomes.keys(), outcomes
    assert "compile-time" not in outcomes
    print(outcomes)
