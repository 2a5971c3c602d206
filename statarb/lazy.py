"""Exports that are imported on first use, so that light commands stay light."""

import importlib
import sys
from collections.abc import Callable, Mapping
from typing import Any


def lazy_exports(package: str, names_by_module: Mapping[str, str]) -> Callable[[str], Any]:
    """A module `__getattr__`. Each value lists, with spaces between, the names a module gives.

    The package also gets an `__all__` and a `__dir__`, of these and of what it has imported.
    """
    module_of = {name: key for key, names in names_by_module.items() for name in names.split()}
    members = vars(sys.modules[package])
    imported = [
        name
        for name, member in members.items()
        if getattr(member, "__module__", "").startswith(f"{package}.")
    ]
    members["__all__"] = sorted([*imported, *module_of])
    members["__dir__"] = lambda: sorted({*members, *module_of})

    def load(name: str) -> Any:
        if name not in module_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{module_of[name]}"), name)

    return load
