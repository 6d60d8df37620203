"""Stand-ins for the standard headers that device code often includes. NVRTC has no standard library."""

import math
import sys
from collections.abc import Mapping
from types import MappingProxyType

PRELUDE_NAME = "<prelude>"
PRELUDE = b"typedef unsigned int uint; typedef unsigned short ushort; typedef unsigned long ulong;"
"""What nvcc gives every file on Linux, and no portable header has."""


def _libcudacxx(name: str) -> str:
    return f"#include <cuda/std/{name}>\nnamespace std {{ using namespace ::cuda::std; }}\n"


def _macros(values: Mapping[str, object]) -> str:
    return "".join(f"#ifndef {name}\n#define {name} {value}\n#endif\n" for name, value in values.items())


_INTEGERS = _libcudacxx("cstdint") + "".join(
    f"using ::cuda::std::{sign}int{kind}_t;\n" for sign in ("", "u") for kind in ("8", "16", "32", "64", "ptr", "max")
)
_FLOAT_LIMITS = _macros(
    {
        "FLT_MAX": "0x1.fffffep127f",
        "FLT_MIN": "0x1p-126f",
        "FLT_EPSILON": "0x1p-23f",
        "DBL_MAX": sys.float_info.max,
        "DBL_MIN": sys.float_info.min,
        "DBL_EPSILON": sys.float_info.epsilon,
    }
)
_MATHS = _macros(
    {
        "INFINITY": "__builtin_bit_cast(float, 0x7f800000)",
        "NAN": "__builtin_bit_cast(float, 0x7fc00000)",
        "HUGE_VALF": "INFINITY",
        "HUGE_VAL": "double(INFINITY)",
        "M_E": math.e,
        "M_LOG2E": math.log2(math.e),
        "M_LN2": math.log(2),
        "M_LN10": math.log(10),
        "M_PI": math.pi,
        "M_PI_2": math.pi / 2,
        "M_PI_4": math.pi / 4,
        "M_2_SQRTPI": 2 / math.sqrt(math.pi),
        "M_SQRT2": math.sqrt(2),
        "M_SQRT1_2": math.sqrt(0.5),
    }
)
_ALGORITHMS = "".join(_libcudacxx(f"__algorithm/{name}.h") for name in ("min", "max", "clamp"))
_BUILT_IN = ("cassert", "assert.h", "cstdio", "stdio.h", "cstdlib", "stdlib.h", "cstring", "string.h")
"""What a device has of these is part of NVRTC, as are the functions of `math.h`."""

STANDARD_HEADERS = MappingProxyType(
    {
        **dict.fromkeys(_BUILT_IN, ""),
        **dict.fromkeys(("cstdint", "stdint.h"), _INTEGERS),
        **dict.fromkeys(("cstddef", "stddef.h"), _libcudacxx("cstddef")),
        **dict.fromkeys(("climits", "limits.h"), _libcudacxx("climits")),
        **dict.fromkeys(("cfloat", "float.h"), _FLOAT_LIMITS),
        "algorithm": _ALGORITHMS,
        "math.h": _MATHS,
        "cmath": _libcudacxx("cmath") + _MATHS,
        **{name: _libcudacxx(name) for name in ("array", "limits", "tuple", "type_traits", "utility")},
    }
)
