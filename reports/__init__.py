"""Tear sheets."""
