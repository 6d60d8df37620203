"""The words in which a message names a fix, which are those of the kernel's author."""

from typing import NamedTuple


class Wording(NamedTuple):
    cube_barrier: str
    device_barrier: str
    shared_proxy_fence: str
    local_initialiser: str


OUR_JSON = Wording(
    cube_barrier="`sync.sync`",
    device_barrier="`sync.sync` of scope `Device`",
    shared_proxy_fence="`sync.sync_async_proxy`",
    local_initialiser="Write it first, or give the array an `initializer`.",
)
CUBECL = Wording(
    cube_barrier="`sync_cube()`",
    device_barrier="`sync_storage()`",
    shared_proxy_fence="`sync_async_proxy_shared()`",
    local_initialiser="`Array::new` does not clear it: write it first.",
)


def wording_for(form: str) -> Wording:
    return OUR_JSON if form == "cubekiln-1" else CUBECL
