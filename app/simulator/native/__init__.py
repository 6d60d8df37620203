"""A second engine, in machine code. It finds a launch clean, with the NumPy engine's very answer, or leaves it."""
