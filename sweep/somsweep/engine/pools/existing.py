"""A Dask cluster that is running already, reached by its scheduler's address."""

import logging
from contextlib import suppress

import dask
from distributed import Client

from somcore.errors import InputError
from somsweep.engine.planning.prepare import Sweep
from somsweep.engine.pools.clients import FAREWELL_SECONDS, DaskPool
from somsweep.engine.pools.private import quiet_dask

logger = logging.getLogger(__name__)

_CONNECT_SECONDS = 10


class Existing(DaskPool):
    """Its TLS files come from Dask's configuration, which the command line's options fill."""

    def __init__(self, sweep: Sweep, address: str) -> None:
        super().__init__(sweep)
        self._address = address

    def check(self) -> None:
        self._check_workers()

    def connect(self) -> Client:
        encrypted = self._address.startswith("tls://")
        if encrypted != bool(dask.config.get("distributed.comm.tls.ca-file")):
            raise InputError("a tls:// address goes with --tls-ca-file, --tls-cert and --tls-key")
        if not encrypted:
            logger.warning(
                "%s is not encrypted: whoever can reach it can read the data.", self._address
            )
        self.enter_context(quiet_dask())
        try:
            client = Client(self._address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            cause = str(error.__cause__ or "") or error
            raise InputError(f"cannot connect to {self._address}: {cause}") from None
        self.callback(_close, client)
        return client


def _close(client: Client) -> None:
    with suppress(OSError):  # A frozen scheduler never acknowledges it.
        client.close(timeout=FAREWELL_SECONDS)
