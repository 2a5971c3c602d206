"""Statistics on plain return series."""
