"""A progress bar that appears only once a run has proved to be long."""

import sys
import threading
import warnings
from typing import Any

from cvkernel.data.options import require_choice

_PATIENCE_SECONDS = 2.0


class Progress:
    """Counts fits. With "auto" the bar shows after two seconds, in a terminal or a notebook."""

    def __init__(self, setting: Any, total: int | None):
        require_choice(setting, "progress", ("auto", True, False))
        self._total, self._done, self._closed = total, 0, False
        self._bar: Any = None
        self._remark = ""
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        if setting != "auto":
            if setting:
                self._show()
        elif "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty()):
            self._timer = threading.Timer(_PATIENCE_SECONDS, self._show)
            self._timer.daemon = True
            self._timer.start()

    def _show(self) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "IProgress")  # the text bar serves without widgets
            from tqdm.auto import tqdm
        with self._lock:
            if not self._closed:
                self._bar = tqdm(total=self._total, initial=self._done, unit="fit", desc="cvkernel")
                self._bar.set_postfix_str(self._remark)

    def advance(self, count: int = 1) -> None:
        """Count fits as done."""
        with self._lock:
            self._done += count
            if self._bar is not None:
                self._bar.update(count)

    def describe(self, remark: str) -> None:
        """Show a remark after the bar, from its next update on."""
        with self._lock:
            self._remark = remark
            if self._bar is not None:
                self._bar.set_postfix_str(remark, refresh=False)

    def close(self) -> None:
        """End the bar, or make sure that it never shows."""
        if self._timer is not None:
            self._timer.cancel()
        with self._lock:
            self._closed = True
            if self._bar is not None:
                self._bar.close()
