"""A PTX simulator on NumPy that finds the bugs a GPU hides. `docs/simulator.md` says how, and what it cannot show."""

from app.simulator.instructions.decoded import Code as Program
from app.simulator.loading import load
from app.simulator.machine.budget import Budget
from app.simulator.plan import Plan
from app.simulator.programs import Simulator
from app.simulator.runner import CHECKS
from app.simulator.schedules import run, simulate

__all__ = ["CHECKS", "Budget", "Plan", "Program", "Simulator", "load", "run", "simulate"]
