"""Data flows down the folders, and never back up."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = [
    "statarb",
    "inference",
    "bundles",
    "pipeline_factors",
    "portfolio",
    "models",
    "attribution",
    "execution",
    "study",
    "algorithms",
    "evaluation",
    "reports",
    "cli",
]
ENTRY_POINTS = {ROOT / "statarb" / "extension.py", ROOT / "statarb" / "workflows.py"}


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                package, part, *_ = f"{prefix}{alias.name}.".split(".")
                if package == "zipline_statarb":
                    yield part if part in LAYERS else "statarb"


def test_a_folder_imports_only_from_those_above_it():
    imports = [
        (layer, imported, path.name)
        for layer in LAYERS
        for path in set((ROOT / layer).rglob("*.py")) - ENTRY_POINTS
        for imported in imported_layers(path)
    ]
    assert ("study", "models", "refits.py") in imports
    assert [found for found in imports if LAYERS.index(found[1]) > LAYERS.index(found[0])] == []
