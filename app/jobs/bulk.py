"""Memory for a body or an answer that arrives in pieces."""

import ctypes
import io
import mmap

_HUGE_PAGE_BYTES = 2 << 20


def collector(size: int) -> io.BytesIO:
    """To be written whole, from its start. Its `getvalue` then makes no copy.

    A large one asks for huge pages, as NumPy's arrays do. Faults on small ones would take as long as all the copying.
    """
    memory = io.BytesIO(bytes(size))
    if size >= 2 * _HUGE_PAGE_BYTES:
        with memory.getbuffer() as view:
            start = ctypes.addressof(ctypes.c_char.from_buffer(view))
        gap = -start % mmap.PAGESIZE
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start + gap), ctypes.c_size_t(size - gap), mmap.MADV_HUGEPAGE)
    return memory
