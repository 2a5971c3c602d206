"""Settings, presets, arms, and the folder that a study is stored in."""

from zipline_statarb.lazy import lazy_exports

__getattr__ = lazy_exports(
    __name__,
    {
        "arms": "Arm",
        "experiment": "Experiment",
        "settings": "PRESETS StudySettings load_settings",
        "study": "Study",
        "sweeps": "sweep",
        "training": "train",
        "trials": "read_trials",
    },
)
