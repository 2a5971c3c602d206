"""Settings, presets, arms, and the folder that a study is stored in."""
