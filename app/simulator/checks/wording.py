"""The words in which a message names a fix, which are those of the kernel's author."""

from typing import NamedTuple


class Wording(NamedTuple):
    cube_barrier: str
    device_barrier: str
    shared_proxy_fence: str
    local_initialiser: str
    product_fence: str
    wait_for_product: str


OUR_JSON = Wording(
    cube_barrier="`sync.sync`",
    device_barrier="`sync.sync` of scope `Device`",
    shared_proxy_fence="`sync.sync_async_proxy`",
    local_initialiser="Write it first, or give the array an `initializer`.",
    product_fence="`matrix.wgmma_fence`",
    wait_for_product="Commit the product and wait for its group first.",
)
CUBECL = Wording(
    cube_barrier="`sync_cube()`",
    device_barrier="`sync_storage()`",
    shared_proxy_fence="`sync_async_proxy_shared()`",
    local_initialiser="`Array::new` does not clear it: write it first.",
    product_fence="the accumulator's `start()`, or the asm `wgmma.fence.sync.aligned;`,",
    wait_for_product="Call `wait()` on its `Pending` first.",
)


def wording_for(form: str) -> Wording:
    return OUR_JSON if form == "cubekiln-1" else CUBECL
