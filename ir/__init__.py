"""The compiler: from a kernel document to PTX or CUDA source. `ir.compiler` is the way in."""
