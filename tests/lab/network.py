"""The test hosts of one test."""

import contextlib
import ipaddress
import itertools
from socket import SOCK_DGRAM, SOCK_STREAM

from . import topology
from .resolver import Resolver
from .servers import TcpServer, UdpServer, bound_socket
from .web import HttpServer

# Goes on from test to test, so that one's late packets do not reach the next one's servers.
_host_numbers = itertools.cycle(range(10, 250))


def _new_address(ipv6=False, private=False):
    return str(ipaddress.ip_network(topology.FAR_RANGES[ipv6, private])[next(_host_numbers)])


def _bind(kind, address, port):
    parsed = ipaddress.ip_address(address)
    near = parsed.is_loopback or address in (topology.OWN_ADDRESS, topology.OWN_ADDRESS6)
    with contextlib.nullcontext() if near else topology.far_side():
        return bound_socket(kind, address, port)


class Network:
    OWN_ADDRESS = topology.OWN_ADDRESS
    OWN_ADDRESS6 = topology.OWN_ADDRESS6
    far_side = staticmethod(topology.far_side)

    def __init__(self, lab):
        self.lab = lab
        self._servers = []
        self.resolver = self.dns(address=topology.RESOLVER)

    def host(self, name, ipv6=False, private=False):
        if not self.resolver.records.get(name.lower()):
            self.resolver.add(name, _new_address(ipv6, private))
        return self.resolver.records[name.lower()][0]

    def dns(self, port=53, address=None):
        address = address or _new_address()
        tcp = _bind(SOCK_STREAM, address, port)
        return self._keep(Resolver(_bind(SOCK_DGRAM, address, tcp.getsockname()[1]), tcp))

    def http(self, name, handler=None, port=80, address=None):
        return self._keep(HttpServer(name, self._socket(name, address, port), handler))

    def https(self, name, handler=None, port=443, address=None):
        sock = self._socket(name, address, port)
        return self._keep(HttpServer(name, sock, handler, self._tls(name, sock)))

    def tcp(self, name, port, handler=None, tls=False, address=None):
        sock = self._socket(name, address, port)
        return self._keep(TcpServer(name, sock, handler, self._tls(name, sock) if tls else None))

    def udp(self, name, port, handler=None, address=None):
        return self._keep(UdpServer(name, self._socket(name, address, port, SOCK_DGRAM), handler))

    def close(self):
        for server in self._servers:
            server.close()

    def _socket(self, name, address, port, kind=SOCK_STREAM):
        if address and name.lower() not in self.resolver.records:
            self.resolver.add(name, address)
        return _bind(kind, address or self.host(name), port)

    def _tls(self, name, sock):
        return self.lab.ca.server_context(name, sock.getsockname()[0])

    def _keep(self, server):
        self._servers.append(server)
        return server
