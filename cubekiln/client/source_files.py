"""A `.cu` or `.ptx` file as a kernel, with the headers of its own that it includes."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from cubekiln.core.project import CPP_SUFFIXES, UNFIT_FOR_A_NAME, real, source_text

FORMS = {".cu": "cuda", ".ptx": "ptx"}
"""By a file's suffix, in lower case."""

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*"([^"\n\0]+)"', re.MULTILINE)
_KERNEL_MARKS = {"cuda": "__global__", "ptx": ".entry"}


def is_source(path: Path) -> bool:
    return path.suffix.lower() in FORMS


def has_a_kernel(path: Path) -> bool:
    """A file of a host's code, or of helpers alone, has none. One that cannot be read may, and should be reported."""
    try:
        return _KERNEL_MARKS[FORMS[path.suffix.lower()]] in source_text(path)
    except OSError:
        return True


def kernel_in(path: Path) -> dict[str, Any]:
    """Raises `OSError`. Names are from the folder that holds all the files, so a copy elsewhere has the same key."""
    form = FORMS[path.suffix.lower()]
    if form == "ptx":
        return {"format": form, "text": source_text(path)}
    main = Path(os.path.normpath(path.absolute()))
    texts = _with_includes(main)
    root = os.path.commonpath([file.parent for file in texts])
    names = {file: file.relative_to(root).as_posix() for file in texts}
    own_name = "/".join(UNFIT_FOR_A_NAME.sub("_", step) for step in names[main].split("/"))
    headers = {names[file]: text for file, text in texts.items() if file != main}
    return {"format": form, "text": texts[main], "file": own_name, "headers": headers}


def files_read_for(kernel: Path) -> list[Path]:
    """A kernel's file of any form, and the headers that go with it."""
    with suppress(OSError):
        if FORMS.get(kernel.suffix.lower()) == "cuda":
            return [kernel, *_with_includes(Path(os.path.normpath(kernel.absolute())))]
    return [kernel]


def _with_includes(main: Path) -> dict[Path, str]:
    """Only C++ files are followed, and only by a relative path, since they may go to a server or into a report."""
    texts = {main: source_text(main)}
    pending = [main]
    while pending:
        file = pending.pop()
        for written in _INCLUDE.findall(texts[file]):
            name = written.replace("\\", "/")
            header = Path(os.path.normpath(file.parent / name))
            is_cpp = not Path(name).is_absolute() and real(header).suffix.lower() in CPP_SUFFIXES
            if is_cpp and header not in texts and os.path.isfile(header):  # noqa: PTH113 - it raises for no name
                texts[header] = source_text(header)
                pending.append(header)
    return texts
