"""Bin each training fold once, for all of a booster's candidates."""

from cvkernel_adapters.shortcuts.declaration import Declaration

DECLARATIONS: tuple[Declaration, ...] = ()
