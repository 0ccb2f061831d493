"""Fit linear models in step: all folds and candidates share each pass over `X`."""

from cvkernel_adapters.shortcuts.declaration import Declaration

DECLARATIONS: tuple[Declaration, ...] = ()
