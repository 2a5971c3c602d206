import markets
from zipline.data import bundles
from zipline.data.bundles.csvdir import csvdir_equities

from stages import Job
from zipline_statarb.bundles import ingest


def ours(days: int) -> Job:
    folder = markets.csv_folder(days, filled=False)

    def job() -> None:
        ingest("ours", folder)

    return job


def peer(days: int) -> Job:
    folder = markets.csv_folder(days, filled=True)
    bundles.register("peer", csvdir_equities(["daily"], str(folder)), calendar_name="XNYS")
    return lambda: bundles.ingest("peer")
