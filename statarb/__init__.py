"""Residual statistical arbitrage for zipline-reloaded."""

__version__ = "0.1.0"
