"""`tile`: what CubeCL's tile library adds."""

from ir.declare import NESTED, Given, OpDef, RegionDef

LEVEL = OpDef(
    "tile.level",
    "Runs its region once, in its place. CubeCL puts there the code that finds a cube's, plane's or unit's tiles.",
    NESTED,
    result=Given("what the region yields", many=True),
    regions=(RegionDef("body", "Yields the results."),),
)
