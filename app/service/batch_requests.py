"""Cuts a batch request into compile requests. Kernels stay raw bytes: a child process parses them later."""

from functools import cache

import msgspec
from msgspec import Raw

from app.models.requests import MAX_BATCH_ITEMS
from app.problems import ProblemError, error, invalid, refuse, under
from app.store.batches import Item
from cubekiln.core import documents
from cubekiln.core.diagnostics import MAX_DIAGNOSTICS, KernelError, Place, quote, suggest
from cubekiln.core.targets import TARGETS

MAX_FIELDS = 1000
_EXPLAINED_BYTES = 4 << 20
"""Objects can take 20 times the size of their text. So a typo in a longer one is placed only by its byte."""


class _FieldName(str):
    """A type that msgspec does not know, so that a hook sees each name as it is read."""


def split(body: bytes) -> tuple[list[bytes], list[Item]]:
    """Each entry of `items`, and an item for each of its targets."""
    items: list[Item] = []
    try:
        with documents.reading_json():
            sources = _entries(_checked(body))
            for index, source in enumerate(sources):
                items += _items(index, source)
                if len(items) > MAX_BATCH_ITEMS:
                    raise _too_many_items()
    except KernelError as fault:
        raise invalid(fault.diagnostics) from None
    except msgspec.DecodeError as fault:  # In msgspec 0.19 it is no `ValueError`.
        raise refuse(400, "not-json", f"This is not valid JSON. {fault}.") from None
    return [bytes(source) for source in sources], items


def compile_request(source: bytes, item: Item) -> bytes:
    fields = _fields(source)
    if fields is None or "targets" not in fields:
        return source
    del fields["targets"]
    return msgspec.json.encode(fields | ({} if item.target_index is None else {"target": item.target}))


def _checked(body: bytes) -> Raw:
    """Sound JSON, with no object made of it. A typo gets the message that `documents.parse` gives."""
    try:
        return msgspec.json.decode(documents.decode(body), type=Raw)
    except msgspec.DecodeError:
        if len(body) <= _EXPLAINED_BYTES:
            documents.parse(body)  # It fails too, and names the line.
        raise


def _entries(body: Raw) -> list[Raw]:
    fields = _fields(body)
    if fields is None:
        raise refuse(422, "invalid-value", 'Write a JSON object: {"items": [...]}.')
    faults = [
        error(
            "unknown-field", f"There is no field {quote(name)}. {suggest(name, ['items'])}", Place("").at(name).pointer
        )
        for name in list(fields)[: MAX_DIAGNOSTICS + 2]
        if name != "items"
    ]
    try:
        entries = msgspec.json.decode(_bounded(fields.get("items", Raw(b"[]"))), type=list[Raw])
    except msgspec.ValidationError:
        entries = []
    if not entries:
        faults.append(error("invalid-value", "Give `items`: a list of one or more compile requests.", "/items"))
    if faults:
        raise invalid(faults)
    return entries


def _items(index: int, source: Raw) -> list[Item]:
    def failed(message: str, *steps: int) -> Item:
        fault = error("invalid-value", message, Place("").at("items", index, "targets", *steps).pointer)
        return Item(index, status="error", diagnostics=[fault])

    try:
        fields = _fields(source) or {}
    except ProblemError as refusal:
        return [Item(index, status="error", diagnostics=under(f"/items/{index}", refusal.problem.diagnostics))]
    try:
        targets = msgspec.json.decode(_bounded(fields.get("targets", Raw(b"null"))), type=list[str] | None)
    except msgspec.ValidationError:
        targets = []
    if targets is None:
        return [Item(index)]
    if not targets:
        return [failed('Write a list of one or more targets, such as ["sm_80", "sm_90"].')]
    if "target" in fields:
        return [failed("Give `target` or `targets`, not both.")]
    return [
        Item(index, position, target=name)
        if name in TARGETS
        else failed(f"There is no target {quote(name)}. Use one of: {', '.join(TARGETS)}.", position)
        for position, name in enumerate(targets[: MAX_BATCH_ITEMS + 1])
    ]


def _fields(document: bytes | Raw) -> dict[str, Raw] | None:
    seen: set[str] = set()

    def counted(_: type, name: str) -> _FieldName:
        if name in seen:
            raise invalid([documents.repeated_field(name, Place(""))])
        seen.add(name)
        if len(seen) > MAX_FIELDS:
            raise refuse(413, "too-large", f"This object has more than {MAX_FIELDS:,} fields. /docs lists its own.")
        return _FieldName(name)

    try:
        fields = msgspec.json.decode(document, type=dict[_FieldName, Raw], dec_hook=counted)
    except msgspec.ValidationError:
        return None
    return {str(name): value for name, value in fields.items()}


def _bounded(array: Raw) -> Raw:
    """Refuses a list that is too long, before each of its entries has cost an object."""
    if len(array) <= 2 * MAX_BATCH_ITEMS:
        return array
    try:
        _one_too_many().decode(array)
    except msgspec.ValidationError:
        return array
    raise _too_many_items()


@cache
def _one_too_many() -> msgspec.json.Decoder[msgspec.Struct]:
    """It fails on a shorter list, and skips the rest of a longer one."""
    entries = [(f"entry{index}", Raw) for index in range(MAX_BATCH_ITEMS + 1)]
    return msgspec.json.Decoder(msgspec.defstruct("Entries", entries, array_like=True))


def _too_many_items() -> ProblemError:
    message = f"A batch may have {MAX_BATCH_ITEMS:,} items, with one for each target. Send several batches."
    return refuse(413, "too-many-items", message, "/items")
