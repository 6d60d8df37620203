"""What is left of a fault in a local array once its items are values. It costs nothing, and a checker can find it."""

from ir.declare import PURE, Attribute, Effects, Given, OpDef, Operand
from ir.dialects.classes import INTEGER

_ARRAY = Attribute("array", "count", "The number of the op that declares it.")

UNDEFINED = OpDef(
    "marker.undefined",
    "An item of a local array that nothing has written. On the device it is zero.",
    PURE,
    attributes=(_ARRAY,),
    result=Given("the item's type"),
)
OVERRUN = OpDef(
    "marker.overrun",
    "Stands where such an array is read or written at an index that may be out of range.",
    Effects(observable=True),
    (Operand("index", INTEGER),),
    (_ARRAY, Attribute("items", "count"), Attribute("action", "choice", choices=("read", "write"))),
)
