"""Load this with `zipline -e zipline_statarb.extension`: it makes our bundles known to zipline."""

import gc

import click

from zipline_statarb.bundles import register_bundles

register_bundles()
if click.get_current_context(silent=True):
    # Zipline's command needs all it has imported until it exits: searching that costs a second.
    gc.freeze()
