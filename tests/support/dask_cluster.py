"""A private Dask cluster whose one worker lives in the test's process."""

from contextlib import contextmanager

from distributed import Security

from somsweep.engine.dask_internals import LOOPBACK, WorkerWithoutHttp
from somsweep.engine.dask_servers import private_client


@contextmanager
def client_with_worker(**options):
    keys = Security.temporary()
    with private_client(keys, dashboard=False, host=LOOPBACK) as client:
        options |= {"protocol": "tls://", "security": keys, "host": LOOPBACK}
        client.cluster.new_spec = {"cls": WorkerWithoutHttp, "options": options}
        client.cluster.scale(1)
        client.wait_for_workers(1)
        yield client
