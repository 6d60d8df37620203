"""How large a kernel may be, and what no GPU can launch."""

from cubekiln.core.documents import MAX_DEPTH as MAX_DEPTH
from cubekiln.core.targets import MAX_CUBE_DIM as MAX_CUBE_DIM

MAX_OPS = 250_000
MAX_PARAMS = 4096
MAX_LANES = 128
MAX_NAME_CHARS = 256
MAX_TEXT_CHARS = 65_536
MAX_PATH_CHARS = 4096
MAX_CALL_FRAMES = 256

MAX_PTX_BYTES = 16 << 20
"""Of a `ptx` kernel, and of what a `cuda` one compiles to."""
MAX_CUDA_BYTES = 8 << 20
"""Of a `cuda` kernel's text and headers together."""
MAX_HEADERS = 1024
MAX_ENTRY_CHARS = 16_384

MAX_UNITS = 1024
MAX_CLUSTER_CUBES = 8
MAX_ALIGNMENT = 1024
MAX_LOCAL_BYTES = 512 * 1024
MAX_PARAMETER_BYTES = 32_764
PLANE_DIM = 32
