"""Checks that a sweep's own sockets let nobody in who lacks its keys."""

import socket
import ssl

import psutil
import pytest
from distributed import Client, Security


def assert_private(pids):
    sockets = [
        connection.laddr
        for pid in pids
        for connection in psutil.Process(pid).net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert len(sockets) >= 2, "a scheduler and a worker"
    assert {address.ip for address in sockets} == {"127.0.0.1"}
    strangers = Security.temporary()
    for address in sockets:
        with socket.create_connection(address, timeout=30) as plain:
            plain.sendall(b"GET /info/main/logs.html HTTP/1.0\r\n\r\n")
            assert not _reply(plain).startswith(b"HTTP")
        # A stranger who trusts any server, so that it is the server that refuses.
        for certified in (False, True):
            context = (
                strangers.get_connection_args("client")["ssl_context"]
                if certified
                else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            )
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            with context.wrap_socket(socket.create_connection(address, timeout=30)) as secured:
                assert _reply(secured) == b"", "Dask greets whoever it lets in"
        with pytest.raises(OSError):
            Client(f"tcp://127.0.0.1:{address.port}", timeout=0.3)


def _reply(connection):
    try:
        return connection.recv(100)
    except (ConnectionError, ssl.SSLError):
        return b""
