"""Lets some planes run ahead of others, in the orders that do not keep them in step."""

from app.simulator.machine.threads import Threads
from app.simulator.numerics.arrays import Array


class Turns:
    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self.draw()

    def draw(self) -> None:
        threads = self._threads
        self._turn_of_warp = threads.grid.order.draw_turns(threads.warps)
        self._now = 0

    def advance(self) -> None:
        self._now += 1

    def are_later(self, lanes: Array) -> Array:
        later: Array = self._turn_of_warp[self._threads.warp[lanes]] > self._now
        return later
