"""Load this with `zipline -e zipline_statarb.extension`: it makes our bundles known to zipline."""

from zipline_statarb.bundles import register_bundles

register_bundles()
