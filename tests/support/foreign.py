"""Small `ptx` and `cuda` kernels."""

SCALE = """extern "C" __global__ void scale(float* x, float factor, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] *= factor;
}
"""

REVERSE = """__global__ void reverse(int* x) {
  __shared__ int staged[64];
  staged[threadIdx.x] = x[threadIdx.x];
  x[threadIdx.x] = staged[63 - threadIdx.x];
}
"""
"""It lacks a barrier."""


def cuda(text=SCALE, **fields):
    return {"format": "cuda", "text": text, **fields}


def ptx(directives="", version="8.0", target="sm_80", body="", **fields):
    """Each unit stores `value` in its own item. The store is on line 12, after `body`."""
    text = f""".version {version}
.target {target}
.address_size 64
.visible .entry fill(.param .u64 out, .param .u32 value) {directives}
{{
  .reg .b32 %r<2>; .reg .b64 %rd<2>;
  ld.param.u64 %rd0, [out];
  ld.param.u32 %r0, [value];
  mov.u32 %r1, %tid.x;
  mad.wide.u32 %rd1, %r1, 4, %rd0;
  {body}
  st.global.u32 [%rd1], %r0;
}}
"""
    return {"format": "ptx", "text": text, **fields}


def scale_launch(**changes):
    args = [{"buffer": 0}, {"f32": 2.5}, {"i32": 3}]
    return {"cube_count": [1, 1, 1], "cube_dim": [32, 1, 1], "buffers": [{"values": [1, 2, 3]}], "args": args} | changes


def fill_launch(**changes):
    return scale_launch(buffers=[{"length": 32, "type": "i32"}], args=[{"buffer": 0}, {"i32": -7}]) | changes


def refusal(answer, status=422):
    """Its first diagnostic."""
    assert answer.status_code == status, answer.text
    return answer.json()["diagnostics"][0]
