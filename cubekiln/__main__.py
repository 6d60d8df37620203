"""Where the command starts, and the process that serves `cubekiln.compile` and `cubekiln.run`.

Both are made of `app` and `ir`. The user's project may have packages of those names, so here ours go first.
"""

import os
import sys
from importlib import import_module
from pathlib import Path

_BESIDE_US = Path(__file__).resolve().parents[1]
_INSTALLED_PARTS = _BESIDE_US / "cubekiln.parts"


def main(module: str = "app.cli.main") -> None:
    ours = str(_INSTALLED_PARTS if _INSTALLED_PARTS.is_dir() else _BESIDE_US)
    sys.path.insert(0, ours)
    inherited = sys.path if sys.flags.isolated else [ours, os.environ.get("PYTHONPATH", "")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, inherited))  # For the child processes.
    import_module(module).main()


if __name__ == "__main__":
    main()
