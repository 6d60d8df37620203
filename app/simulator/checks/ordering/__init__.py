"""Happens-before: which earlier accesses each thread is ordered after."""
