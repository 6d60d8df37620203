"""On a server that has compiled the corpus: each kernel, fetched as `ir` and sent back, is a hit with the same key."""

import sys
from concurrent.futures import ThreadPoolExecutor

import corpus


def check(case):
    url = f"{sys.argv[1]}/v1/compile"
    status, first = corpus.post(url, {"kernel": case["kernel"], "outputs": ["ir"]})
    if status != 200:
        return f"HTTP {status} {first['error']}"
    status, second = corpus.post(url, {"kernel": first["ir"], "outputs": []})
    wanted, got = ("hit", 200, first["key"], "hit"), (first["cache"], status, second.get("key"), second.get("cache"))
    return None if got == wanted else f"{got}, not {wanted}"


cases = [case for case in corpus.load() if not (case["expect"] or {}).get("refused")]
with ThreadPoolExecutor(2) as pool:
    sys.exit(1 if corpus.report(cases, pool.map(check, cases)) else 0)
