"""Vendors' files to a zipline bundle, and the simulated market."""

from zipline_statarb.bundles.bundle import Bundle as Bundle
from zipline_statarb.bundles.bundle import open_bundle as open_bundle
from zipline_statarb.bundles.market import Bars as Bars
from zipline_statarb.bundles.market import Market as Market
from zipline_statarb.bundles.market import total_returns as total_returns
from zipline_statarb.lazy import lazy_exports

# Every command opens a bundle, and few of them make one.
__getattr__ = lazy_exports(
    __name__,
    {
        "fetching": "Fetched fetch read_symbols",
        "ingestion": "ingest",
        "registration": "register_bundles",
        "simulation": "simulate_market",
        "summary": "IngestSummary",
        "symbols": "normalise_symbol",
        "reading.tables": "parse_dates parse_numbers read_table",
        "vendor_files": "VendorFiles write_vendor_files",
        "writer": "write_bundle",
    },
)
