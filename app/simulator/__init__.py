"""A PTX simulator on NumPy that finds the bugs a GPU hides. `docs/simulator.md` says how, and what it cannot show."""

from app.simulator.machine.budget import Budget
from app.simulator.program import Program, load
from app.simulator.runner import CHECKS, run, simulate

__all__ = ["CHECKS", "Budget", "Program", "load", "run", "simulate"]
