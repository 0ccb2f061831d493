"""Read a table's columns once for all folds."""

from cvkernel_adapters.shortcuts.declaration import Declaration

DECLARATIONS: tuple[Declaration, ...] = ()
