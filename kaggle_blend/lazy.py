"""Libraries that are imported on first use.

Together they take longer to import than most blends take to fit, and a plain `blend` command needs neither.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_") and attribute != "__version__":
            # Tools such as doctest probe every global for these.
            raise AttributeError(attribute)
        return getattr(import_module(self._name), attribute)


if TYPE_CHECKING:
    import pandas as pd
    import pyarrow.compute as pc
else:
    pd, pc = _LazyModule("pandas"), _LazyModule("pyarrow.compute")

__all__ = ["pc", "pd"]
