"""The envelope of a kernel that another compiler made, or a person wrote."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from pydantic import Field, TypeAdapter

from cubekiln.core.diagnostics import Invalid, Place, Report, quote
from cubekiln.core.project import UNFIT_FOR_A_NAME
from ir.formats.validation import Model, validate
from ir.limits import MAX_CUDA_BYTES, MAX_ENTRY_CHARS, MAX_HEADERS, MAX_NAME_CHARS, MAX_PTX_BYTES

DEFAULT_FILE = "kernel.cu"
TEXT = Place("/text")

_BYTE_ORDER_MARK = "\ufeff"


class KernelPtx(Model):
    """PTX from any compiler, such as Triton or nvcc."""

    format: Literal["ptx"]
    """Says which form the kernel has."""
    text: str
    """The whole module. Findings name the lines that its `.file` and `.loc` give."""
    entry: str | None = Field(None, min_length=1, max_length=MAX_ENTRY_CHARS)
    """Which kernel, if it has several: its name in the PTX, or in C++."""


class KernelCuda(Model):
    """CUDA C++17, for NVRTC. It holds only device code."""

    format: Literal["cuda"]
    """Says which form the kernel has."""
    text: str
    """It may include the CUDA runtime's headers, CCCL's, and its own `headers`."""
    entry: str | None = Field(None, min_length=1, max_length=MAX_ENTRY_CHARS)
    """Which kernel, if it has several. A template takes its arguments, as in `scale<float, 4>`."""
    headers: dict[str, str] = Field(default_factory=dict, max_length=MAX_HEADERS)
    """From a relative path, such as `util/math.cuh`, to its text."""
    file: str = DEFAULT_FILE
    """The relative path of `text` among the headers. Findings and diagnostics name it."""


@dataclass(frozen=True, slots=True)
class ForeignKernel:
    format: Literal["ptx", "cuda"]
    text: str
    entry: str | None
    headers: Mapping[str, str] = field(default_factory=dict)
    file: str = DEFAULT_FILE

    @property
    def files(self) -> dict[str, str]:
        """The user's C++, by name."""
        return {**self.headers, self.file: self.text} if self.format == "cuda" else {}

    def canonical(self) -> bytes:
        document: dict[str, object] = {"format": self.format, "text": self.text, "entry": self.entry}
        if self.format == "cuda":
            document |= {"headers": self.headers, "file": self.file}
        return json.dumps(document, sort_keys=True).encode()

    def place_of(self, file: str, line: int) -> Place | None:
        """In the request, of a line of the user's C++."""
        if self.format != "cuda" or (file != self.file and file not in self.headers):
            return None
        return (TEXT if file == self.file else Place("/headers").at(file))._replace(line=line)


_MODELS: dict[str, TypeAdapter[KernelPtx] | TypeAdapter[KernelCuda]] = {
    "ptx": TypeAdapter(KernelPtx),
    "cuda": TypeAdapter(KernelCuda),
}
FORMATS = tuple(_MODELS)


def read(document: Mapping[str, object]) -> ForeignKernel:
    report = Report()
    adapter: TypeAdapter[KernelPtx | KernelCuda] = _MODELS[str(document["format"])]  # type: ignore[assignment]
    model = validate(adapter, document, Place(""), report)
    report.raise_errors()
    assert model
    kernel = _without_marks(ForeignKernel(**dict(model)))
    texts = {TEXT: kernel.text, Place("/entry"): kernel.entry or ""}
    texts |= {Place("/headers").at(name): text for name, text in kernel.headers.items()}
    for place, text in texts.items():
        if "\0" in text:  # The tools would stop reading there.
            report.error(Invalid("bad-value", "This text has a NUL character. Remove it."), place)
    with report.checking(Place("/file")):
        _check_path(kernel.file)
    for name in kernel.headers:
        with report.checking(Place("/headers").at(name)):
            _check_path(name)
            if name == kernel.file:
                raise Invalid("bad-value", f"{quote(name)} is the name of the kernel's own `file`. Rename one.")
    with report.checking(TEXT):
        _check_size(kernel)
    report.raise_errors()
    return kernel


def _without_marks(kernel: ForeignKernel) -> ForeignKernel:
    """Windows' editors start a file with a byte order mark, which NVIDIA's tools refuse in a text."""
    headers = {name: text.removeprefix(_BYTE_ORDER_MARK) for name, text in kernel.headers.items()}
    return replace(kernel, text=kernel.text.removeprefix(_BYTE_ORDER_MARK), headers=headers)


def _check_path(name: str) -> None:
    is_unfit = any(step in ("", ".", "..") or UNFIT_FOR_A_NAME.search(step) for step in name.split("/"))
    if is_unfit or len(name) > MAX_NAME_CHARS:
        rule = (
            f'a relative path of at most {MAX_NAME_CHARS} characters, with no `..`, no first `-`, and none of `"\\:<>`'
        )
        raise Invalid("bad-value", f"{quote(name)} is no name for a file. Use {rule}.")


def _check_size(kernel: ForeignKernel) -> None:
    size = sum(len(text.encode(errors="replace")) for text in (kernel.text, *kernel.headers.values()))
    subject, most = ("PTX", MAX_PTX_BYTES) if kernel.format == "ptx" else ("C++, with its headers,", MAX_CUDA_BYTES)
    if size > most:
        message = f"A kernel's {subject} may take {most:,} bytes, and this takes {size:,}. Send only what it needs."
        raise Invalid("text-too-large", message)
