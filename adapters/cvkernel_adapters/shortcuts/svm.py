"""Share a kernel matrix among the folds and candidates of an SVM."""

from cvkernel_adapters.shortcuts.declaration import Declaration

DECLARATIONS: tuple[Declaration, ...] = ()
