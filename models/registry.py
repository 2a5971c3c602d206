"""Models by name."""

import re

from zipline_statarb.errors import StatarbError, unknown
from zipline_statarb.models.base import Model
from zipline_statarb.models.boosting import XGB
from zipline_statarb.models.network import FFN, Linear
from zipline_statarb.models.threshold import THRESHOLD_RULE

BUILT_IN: dict[str, type[Model]] = {"ffn": FFN, "xgb": XGB, "linear": Linear}
_TREE_SETTINGS = {"trees", "tree_patience", "tree_depth", "tree_step"}
# Changing one of these does not train the model again.
UNUSED_SETTINGS = {"ffn": _TREE_SETTINGS, "xgb": {"hidden"}, "linear": {"hidden", *_TREE_SETTINGS}}

# Filled by an extension module. A study stores only the names, so opening one runs no code.
_custom_models: dict[str, type[Model]] = {}


def register_model(name: str, model: type[Model]) -> None:
    """Make a `Model` subclass of your own available, by name, to the `models` setting."""
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name) or name in (*BUILT_IN, THRESHOLD_RULE):
        raise StatarbError(
            f"A model cannot be called {name!r}: choose a new name, in lower case and digits."
        )
    _custom_models[name] = model


def model_class(name: str) -> type[Model]:
    known = BUILT_IN | _custom_models
    if name not in known:
        error = unknown("model", name, [*known, THRESHOLD_RULE])
        raise StatarbError(f"{error} A model of your own needs its module loaded with -e.")
    return known[name]
