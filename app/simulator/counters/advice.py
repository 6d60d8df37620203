"""What to change, from the addresses of an op's worst request."""

from collections import Counter
from itertools import pairwise

from app.simulator.counters.costs import BANK_BYTES, BANKS, SECTOR_BYTES, Shape
from cubekiln.wire.counters import Pattern

_ROW_OF_BANKS = BANKS * BANK_BYTES
_VECTOR_BYTES = (2, 4, 8, 16)
"""What one access of a lane can take."""


def advise(shape: Shape, pattern: Pattern, array: str, item_bytes: int) -> str:
    addresses = [address for address in pattern.addresses if address is not None]
    if shape.action == "atomic":
        most = max(Counter(addresses).values())
        return (
            f"{most} lanes update the same item of `{array}`, and take turns: combine their values with a plane op,"
            " and let one lane make the atomic."
        )
    steps = [after - before for before, after in pairwise(addresses) if after != before]
    if item_bytes > max(_VECTOR_BYTES) and _usual(steps) == item_bytes:
        return (
            f"Lanes take neighbouring items of `{array}`, but one access takes only {shape.size} of an item's"
            f" {item_bytes} bytes: use vectors of {max(_VECTOR_BYTES)} bytes."
        )
    if shape.space == "shared":
        return _for_banks(steps, shape.size, array, item_bytes)
    return _for_sectors(addresses, steps, shape.size, array)


def _usual(steps: list[int]) -> int | None:
    """The distance that at least half of the neighbouring lanes keep."""
    ((step, count),) = Counter(map(abs, steps)).most_common(1)
    return step if 2 * count >= len(steps) and (count > 1 or len(steps) == 1) else None


def _padding(size: int, item_bytes: int) -> str:
    items = max(size // item_bytes, 1)
    amount = "one item" if items == 1 else f"{items} items"
    return f"pad each row by {amount}, and make the array longer to match"


def _close_up(step: int, array: str) -> str:
    remedy = "through a shared tile if the other side needs this order"
    if step in _VECTOR_BYTES:
        remedy = f"or let each take its {step} bytes as one vector"
    return f"Lanes are {step} bytes apart in `{array}`: let neighbouring lanes take neighbouring items, {remedy}."


def _for_banks(steps: list[int], size: int, array: str, item_bytes: int) -> str:
    width = max(size, BANK_BYTES)
    step = _usual(steps)
    if step is None:
        return f"Lanes need different words of one bank in `{array}`: let neighbouring lanes take neighbouring items."
    if step % (2 * width) == 0:
        if step in _VECTOR_BYTES:
            return _close_up(step, array)
        return f"Lanes are {step} bytes apart in `{array}`: {_padding(width, item_bytes)}."
    run = next((lanes for lanes, each in enumerate(steps, 1) if abs(each) != step), len(steps))
    pitch = sum(steps[:run])
    missing = (run * step - pitch) % _ROW_OF_BANKS
    if step > width or pitch <= run * step or not missing:
        return f"Runs of lanes start in the same banks of `{array}`: let a plane take one run of neighbouring items."
    return (
        f"Runs of lanes are {pitch} bytes apart in `{array}`, and overlap in their banks:"
        f" {_padding(missing, item_bytes)}."
    )


def _for_sectors(addresses: list[int], steps: list[int], size: int, array: str) -> str:
    step = _usual(steps)
    if step is None:
        return f"Lanes are scattered over `{array}`: order the work so that neighbouring lanes take neighbouring items."
    if step > size:
        return _close_up(step, array)
    ordered = sorted(set(addresses))
    starts = [ordered[0]] + [after for before, after in pairwise(ordered) if after - before > size]
    if len(ordered) * size < len(starts) * SECTOR_BYTES and len(starts) > 1:
        return (
            f"Lanes take runs of only {len(ordered) * size // len(starts)} bytes of `{array}`:"
            f" make the cube wider in x, so that each run fills sectors of {SECTOR_BYTES} bytes."
        )
    past = next((start % SECTOR_BYTES for start in starts if start % SECTOR_BYTES), 0)
    where = f"start {past} bytes past" if past else "end short of"
    return (
        f"Lanes {where} a sector's edge in `{array}`:"
        f" keep the offset and the length of each row to multiples of {SECTOR_BYTES} bytes."
    )
