"""The devices' limits that a process needs to know without loading NumPy."""

MAX_STEPS = 20_000_000
"""Of a simulated run. A record in the shadow has 26 bits for its time, and a step takes up to three ticks."""
WALL_FACTOR = 8
"""A simulated run's budget is CPU time. On a busy machine it may take this many times as long by the clock."""
MAX_SEED = 2**32 - 1
