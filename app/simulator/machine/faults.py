"""What the machine cannot go on from."""

from app.runtime.results import Access, Finding

GUARD_THE_INDEX = "Guard the index."


class FaultError(Exception):
    """Stops the run, with the findings that say why."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__(*findings)
        self.findings = findings


def who(access: Access) -> str:
    return f"unit {access.unit} of cube {access.cube}"


def items(count: int) -> str:
    return "1 item" if count == 1 else f"{count} items"
