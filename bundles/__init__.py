"""Vendors' files to a zipline bundle, and the simulated market."""
