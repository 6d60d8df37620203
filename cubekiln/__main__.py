"""Where the command starts, and the process that serves `cubekiln.compile` and `cubekiln.run`.

Both are made of `app` and `ir`. The user's project may have packages of those names on the import path.
"""

import os
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path

_OUR_FOLDER = Path(__file__).resolve().parents[1]


def main(module: str = "app.cli.main") -> None:
    ours_first = sorted(sys.path, key=_has_a_namesake)
    if ours_first != sys.path or sys.flags.isolated:
        sys.path[:] = ours_first
        os.environ["PYTHONPATH"] = os.pathsep.join(ours_first)  # For the child processes.
    import_module(module).main()


def _has_a_namesake(folder: str) -> bool:
    specs = [PathFinder.find_spec(name, [folder]) for name in ("app", "ir")]
    return any(spec and spec.origin for spec in specs) and Path(folder).resolve() != _OUR_FOLDER


if __name__ == "__main__":
    main()
