"""A SOCKS 4 and 5 proxy on loopback, which connects only to the ports that it is given."""

import select
import socket
import socketserver
import struct
import threading
from contextlib import suppress


class SocksProxy(socketserver.ThreadingTCPServer):
    """`targets` lists each host that it was asked for. Every host leads to loopback."""

    daemon_threads = True

    def __init__(self, *ports, account=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.ports = set(ports)
        self.account = account
        self.is_silent = False
        self.targets = []
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        with suppress(OSError):
            if self.server.is_silent:
                self.rfile.read()
                return
            is_five = self.rfile.read(1) == b"\5"
            if not (target := self._greet_five() if is_five else self._greet_four()):
                return
            self.server.targets.append(target[0])
            is_known = target[1] in self.server.ports
            five = bytes([5, 0 if is_known else 5, 0, 1]) + bytes(6)
            self.wfile.write(five if is_five else bytes([0, 90 if is_known else 91]) + bytes(6))
            if is_known:
                self._relay(target[1])

    def _greet_five(self):
        self._counted()
        self.wfile.write(b"\5\2" if self.server.account else b"\5\0")
        if self.server.account:
            self.rfile.read(1)
            is_right = (self._counted().decode(), self._counted().decode()) == self.server.account
            self.wfile.write(b"\1\0" if is_right else b"\1\1")
            if not is_right:
                return None
        kind = self.rfile.read(4)[3]
        if kind == 3:
            host = self._counted().decode()
        else:
            family, size = (socket.AF_INET, 4) if kind == 1 else (socket.AF_INET6, 16)
            host = socket.inet_ntop(family, self.rfile.read(size))
        return host, struct.unpack(">H", self.rfile.read(2))[0]

    def _greet_four(self):
        _, port, address = struct.unpack(">BH4s", self.rfile.read(7))
        self._until_nul()
        return self._until_nul() if address == b"\0\0\0\1" else socket.inet_ntoa(address), port

    def _counted(self):
        return self.rfile.read(self.rfile.read(1)[0])

    def _until_nul(self):
        return b"".join(iter(lambda: self.rfile.read(1) or b"\0", b"\0")).decode()

    def _relay(self, port):
        with socket.create_connection(("127.0.0.1", port)) as site:
            other = {site: self.connection, self.connection: site}
            while True:
                for sock in select.select(list(other), [], [])[0]:
                    if not (data := sock.recv(65536)):
                        return
                    other[sock].sendall(data)
