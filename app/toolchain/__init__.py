"""The NVIDIA tools that turn PTX or CUDA source into machine code, and back into text."""
