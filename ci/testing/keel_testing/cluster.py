"""A real Dask cluster: worker processes on this machine, over loopback."""

import contextlib
import logging


@contextlib.contextmanager
def cluster(workers=2, **options):
    """Yields a client, which is not the default scheduler."""
    from distributed import Client, LocalCluster

    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    settings["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # It always serves HTTP.
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, processes=True, **settings, **options) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client
