"""Exports that are imported on first use, so that light commands stay light."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any


def lazy_exports(package: str, names_by_module: Mapping[str, str]) -> Callable[[str], Any]:
    """A module `__getattr__`. Each value lists, with spaces between, the names a module gives."""
    module_of = {name: key for key, names in names_by_module.items() for name in names.split()}

    def load(name: str) -> Any:
        if name not in module_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{module_of[name]}"), name)

    return load
