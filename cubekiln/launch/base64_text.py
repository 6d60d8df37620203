"""Base64, in which JSON carries a buffer's bytes."""

import base64

try:
    import pybase64 as _fastest
except ImportError:  # A machine that only runs prepared GPU cases has little more than NumPy.
    import base64 as _fastest  # type: ignore[no-redef]


def decode(text: str) -> bytes:
    """Raises `ValueError` for all but the standard alphabet with padding."""
    try:
        return _fastest.b64decode(text, validate=True)
    except ValueError:
        return base64.b64decode(text, validate=True)  # It names the fault, and forgives surplus padding.
