"""The words in which a message names a fix, which are those of the kernel's author."""

from typing import NamedTuple

from app.simulator.machine.faults import GUARD_THE_INDEX


class Wording(NamedTuple):
    cube_barrier: str
    device_barrier: str
    shared_proxy_fence: str
    local_initialiser: str
    product_fence: str
    wait_for_product: str
    guard: str = GUARD_THE_INDEX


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
CUDA = Wording(
    cube_barrier="`__syncthreads()`",
    device_barrier="`__threadfence()`",
    shared_proxy_fence="`cuda::ptx::fence_proxy_async()`",
    local_initialiser="Write it first, or give the array an initialiser.",
    product_fence="`wgmma.fence.sync.aligned`",
    wait_for_product="Put `wgmma.commit_group` and `wgmma.wait_group` first.",
)
PTX = CUDA._replace(
    cube_barrier="`bar.sync 0`",
    device_barrier="`fence.acq_rel.gpu`",
    shared_proxy_fence="`fence.proxy.async`",
    local_initialiser="Write it first.",
)
TRITON = PTX._replace(
    cube_barrier="`tl.debug_barrier()`",
    device_barrier='`sem="acq_rel"`',
    shared_proxy_fence="Gluon's `fence_async_shared()`",
    wait_for_product="Call Gluon's `warpgroup_mma_wait` first.",
    guard="Give it a `mask` that leaves this item out.",
)
_BY_LANGUAGE = {"cubekiln-1": OUR_JSON, "cuda": CUDA, "ptx": PTX, "triton": TRITON}


def wording_for(form: str) -> Wording:
    return _BY_LANGUAGE.get(form, CUBECL)
