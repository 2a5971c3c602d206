"""The scoring models and their walk-forward refits."""
