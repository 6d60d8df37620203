"""Users' names and text as C++ tokens that can mean nothing else."""

import re
from collections.abc import Iterable

from ir.listing import Names

_KEYWORDS = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class compl
concept const const_cast consteval constexpr constinit continue co_await co_return co_yield decltype default delete do
double dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace
new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
return short signed sizeof static static_assert static_cast struct switch template this thread_local throw true try
typedef typeid typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq
"""
_MACROS = "assert errno i386 linux math_errhandling offsetof stderr stdin stdout unix"
_OURS = "info metadata min max printf tensor_map"
_RESERVED = frozenset(f"{_KEYWORDS} {_MACROS} {_OURS}".split())
_TYPE_OR_HELPER = re.compile(r"(bool|[iu](8|16|32|64)|b?f16|t?f32|f64|c32|c64|u?e\dm\d)(x\d+)*(_array\d+)?|(ck|ptx)_.*")
_WORD = re.compile("[A-Za-z0-9]+")
_MOST_CHARS = 80
BLANK_HASH = "_00000000"
"""What the Rust back end puts in place of the hash that ends a CubeCL kernel's name."""


def identifier(text: str) -> str:
    word = "_".join(_WORD.findall(text))[:_MOST_CHARS].rstrip("_")
    return word if word[:1].isalpha() else f"v{word}"


def entry_name(kernel_name: str) -> str:
    """The suffix keeps a kernel called `exp` or `main` apart from the C function.

    A name with a blank hash needs none. It stays as it is, so that CubeCL's own name can be written over it in a cubin.
    """
    if kernel_name.endswith(BLANK_HASH) and kernel_name.isascii() and kernel_name.isidentifier():
        return kernel_name
    return f"{identifier(kernel_name)}_kernel"


class Identifiers(Names):
    def __init__(self, functions: Iterable[str]) -> None:
        super().__init__()
        self._reserved = _RESERVED.union(functions)

    def fresh(self, wish: str) -> str:
        word = identifier(wish)
        # Any word with a capital could be a macro.
        is_taken = word in self._reserved or not word.islower() or _TYPE_OR_HELPER.fullmatch(word)
        return super().fresh(f"v_{word}" if is_taken else word)


def string_literal(text: str) -> str:
    """On one line, in ASCII, and with nothing that a preprocessor or a search for directives could notice."""
    plain = {ord("\n"): "\\n", ord("\t"): "\\t", ord('"'): '\\"', ord("\\"): "\\\\"}
    characters = (
        plain.get(byte) or (chr(byte) if 32 <= byte < 127 and byte not in b"#?" else f"\\{byte:03o}")
        for byte in text.encode(errors="replace")
    )
    return '"' + "".join(characters) + '"'
