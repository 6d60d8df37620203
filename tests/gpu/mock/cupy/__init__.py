"""A stand-in for CuPy, for processes that have this folder's parent on PYTHONPATH.

It has only what the launcher uses, and `test_the_mock.py` holds each name to the installed CuPy's. Device memory is
host memory, and a kernel is the function in `_kernels.py` that its name begins with.
"""

import os
from pathlib import Path

Path(os.environ.get("CUPY_CACHE_DIR", "~/.cupy/kernel_cache")).expanduser().mkdir(parents=True, exist_ok=True)
