"""A throw-away Redis on loopback, which keeps nothing on disk and asks for a password."""

import signal
from contextlib import contextmanager

from tests.support.needs import need_program
from tests.support.ports import is_listening
from tests.support.servers import PASSWORD, running, server_folder


def redis_url(port):
    return f"redis://:{PASSWORD}@127.0.0.1:{port}/0"


@contextmanager
def redis_server(port, certificate=None, authority=None):
    """The server's URL.

    With a trustme `certificate` it speaks only TLS, and with an `authority` it also asks each
    client for a certificate from that.
    """
    command = [need_program("redis-server"), "--bind", "127.0.0.1"]
    command += ["--save", "", "--requirepass", PASSWORD]
    with server_folder() as folder:
        if certificate:
            certificate.private_key_and_cert_chain_pem.write_to_path(folder / "own.pem")
            command += ["--port", 0, "--tls-port", port]
            command += ["--tls-cert-file", "own.pem", "--tls-key-file", "own.pem"]
            if authority:
                authority.cert_pem.write_to_path(folder / "ca.pem")
            command += (
                ["--tls-ca-cert-file", "ca.pem"] if authority else ["--tls-auth-clients", "no"]
            )
        else:
            command += ["--port", port]
        with running(folder, command, signal.SIGKILL, lambda: is_listening(port)):
            yield redis_url(port).replace("redis", "rediss", 1) if certificate else redis_url(port)
