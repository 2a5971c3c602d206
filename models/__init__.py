"""The scoring models and their walk-forward refits."""

from zipline_statarb.lazy import lazy_exports

__getattr__ = lazy_exports(
    __name__,
    {
        "base": "Explanation Model Sample explain_with_shap load_arrays save_arrays",
        "boosting": "XGB",
        "ensemble": "Ensemble",
        "network": "FFN Linear",
        "registry": "register_model",
        "settings": "ModelSettings",
    },
)
