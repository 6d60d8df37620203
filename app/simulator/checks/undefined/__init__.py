"""Follows undefined values through registers and memory, to where they matter."""
