"""A DNS server, over UDP and TCP, that knows only what a test tells it and logs each query."""

from typing import NamedTuple

from dnslib import AAAA, QTYPE, RCODE, RR, A, DNSError, DNSRecord

from .servers import TcpServer, UdpServer

UDP_LIMIT = 512


class Query(NamedTuple):
    name: str
    type: str


class Resolver:
    def __init__(self, udp_socket, tcp_socket):
        self.records = {}
        self.ttl = 0
        self.silent = set()  # names whose queries are logged and never answered
        self._queries = []
        self._udp = UdpServer("resolver", udp_socket, self._answer_datagram)
        self._tcp = TcpServer("resolver", tcp_socket, self._answer_stream)
        self.address, self.port = self._udp.address, self._udp.port

    def add(self, name, *addresses):
        """Make these the name's addresses, or dnslib's records, in place of any that it had."""
        self.records[name.lower()] = list(addresses)

    @property
    def queries(self):
        self._udp.catch_up()
        return list(self._queries)

    @property
    def names(self):
        return {query.name for query in self.queries}

    def close(self):
        self._udp.close()
        self._tcp.close()

    def _answer(self, packet):
        try:
            request = DNSRecord.parse(packet)
        except DNSError:
            self._queries.append(Query(packet.hex(), "malformed"))
            return None
        question = request.q
        name = str(question.qname).rstrip(".").lower()
        self._queries.append(Query(name, QTYPE.get(question.qtype)))
        if name in self.silent:
            return None
        reply = request.reply()
        if name not in self.records:
            reply.header.rcode = RCODE.NXDOMAIN
        for record in self.records.get(name, ()):
            data = (AAAA if ":" in record else A)(record) if isinstance(record, str) else record
            if getattr(QTYPE, type(data).__name__) == question.qtype:
                reply.add_answer(RR(question.qname, question.qtype, rdata=data, ttl=self.ttl))
        return reply

    def _answer_datagram(self, packet):
        if (reply := self._answer(packet)) is None:
            return None
        if len(reply.pack()) > UDP_LIMIT:
            reply.rr, reply.header.tc = [], 1
        return reply.pack()

    def _answer_stream(self, sock):
        with sock.makefile("rb") as stream:
            while length := stream.read(2):
                if reply := self._answer(stream.read(int.from_bytes(length, "big"))):
                    packet = reply.pack()
                    sock.sendall(len(packet).to_bytes(2, "big") + packet)
