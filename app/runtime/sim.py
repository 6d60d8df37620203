"""The simulator's former home. Programs that import it from here keep working; it lives in `app.simulator`."""

from app.simulator import CHECKS, Budget, Program, load, run, simulate

__all__ = ["CHECKS", "Budget", "Program", "load", "run", "simulate"]
