"""Rows of prices to bars as traded, with each action counted once and faults repaired."""
