"""Registers, memory, barriers, async copies and the scheduler: all that runs a program, and nothing that judges it."""
