"""What is left of a fault that the passes hide. It costs nothing, and a checker can find it."""

from ir.declare import PURE, Attribute, Effects, Given, OpDef, Operand
from ir.dialects.classes import INTEGER, exactly
from ir.types import BOOL, I64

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
DECLARED = OpDef(
    "marker.declared",
    "Stands where a local array with no initialiser starts anew in memory.",
    Effects(observable=True),
    (Operand("address", INTEGER),),
    (_ARRAY,),
)
CAUGHT = OpDef(
    "marker.caught",
    "Stands where a checked index drops an access.",
    Effects(observable=True),
    (Operand("index", exactly(I64)), Operand("length", exactly(I64))),
    (
        Attribute("name", "text", "Of the array. Where that is not known, it is empty and the operands mean nothing."),
        Attribute("action", "choice", choices=("read", "write", "atomic")),
    ),
)
BRANCHED = OpDef(
    "marker.branched",
    "Stands where a branch on the last condition has become selects. The others are of the branches around it.",
    Effects(remark=True),
    (Operand("conditions", exactly(BOOL), many=True),),
    (Attribute("only_if", "integers", "What each of the others had to be, for the branch to be reached.", default=()),),
)
