"""Vendors' files to a zipline bundle, and the simulated market."""

from zipline_statarb.bundles.bundle import Bundle, open_bundle
from zipline_statarb.bundles.fetching import Fetched, fetch, read_symbols
from zipline_statarb.bundles.ingestion import ingest
from zipline_statarb.bundles.market import Bars, Market, total_returns
from zipline_statarb.bundles.registration import register_bundles
from zipline_statarb.bundles.simulation import simulate_market
from zipline_statarb.bundles.summary import IngestSummary
from zipline_statarb.bundles.symbols import normalise_symbol
from zipline_statarb.bundles.tables import parse_dates, parse_numbers, read_table
from zipline_statarb.bundles.vendor_files import VendorFiles, write_vendor_files
from zipline_statarb.bundles.writer import write_bundle

__all__ = [
    "Bars",
    "Bundle",
    "Fetched",
    "IngestSummary",
    "Market",
    "VendorFiles",
    "fetch",
    "ingest",
    "normalise_symbol",
    "open_bundle",
    "parse_dates",
    "parse_numbers",
    "read_symbols",
    "read_table",
    "register_bundles",
    "simulate_market",
    "total_returns",
    "write_bundle",
    "write_vendor_files",
]
