"""Raw clients for the network tests. A copy of this file runs inside the sandbox."""

import errno
import select
import socket
import ssl
import struct

PATIENCE = 30


def outcome(action, *args):
    """What the action returns, or the name of its error."""
    try:
        return action(*args)
    except socket.gaierror as error:
        return "NXDOMAIN" if error.errno == socket.EAI_NONAME else repr(error)
    except OSError as error:
        return errno.errorcode.get(error.errno, repr(error))


def connect(host, port):
    sock = socket.create_connection((host, port))
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sock


def read_all(sock):
    return b"".join(iter(lambda: sock.recv(1 << 20), b""))


def fill(sock):
    """Sends until the socket has stayed full for a while; returns how much it took."""
    sent, chunk = 0, bytes(1 << 20)
    while sent < 512 * len(chunk) and select.select([], [sock], [], 0.3)[1]:
        sent += sock.send(chunk, socket.MSG_DONTWAIT)
    return sent


def send(host, port, *pieces):
    """Has an echo server send the pieces back: "ok", or the error."""

    def exchange():
        with connect(host, port) as sock, sock.makefile("rb") as reader:
            for piece in pieces:
                sock.sendall(piece)
            sent = b"".join(pieces)
            return "ok" if reader.read(len(sent)) == sent else "cut short"

    result = outcome(exchange)
    return "ECONNRESET" if result == "EPIPE" else result


def echo(host, port):
    return send(host, port, b"\0ping")


def datagram(host, port, data=b"ping", protocol=0):
    def exchange():
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM, protocol) as sock:
            sock.connect((host, port))
            sock.send(data)
            return sock.recv(512) and "ok"

    return outcome(exchange)


def ping(host):
    return datagram(host, 0, b"\x08" + bytes(7), socket.IPPROTO_ICMP)


def lookup(name):
    return outcome(socket.gethostbyname, name)


def question(name, kind=1):
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    return struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + labels + struct.pack("!BHH", 0, kind, 1)


def resolver():
    with open("/etc/resolv.conf") as conf:
        return next(line.split()[1] for line in conf if line.startswith("nameserver")), 53


def summary(reply):
    """[rcode, the address if there is one]"""
    has_answer = struct.unpack_from("!H", reply, 6)[0]
    return [reply[3] & 0xF, socket.inet_ntoa(reply[-4:]) if has_answer else None]


def ask_udp(*packets):
    """Sends them all, and reads until the last one's answer."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        sock.connect(resolver())
        for packet in packets:
            sock.send(packet)
        while (reply := sock.recv(4096))[:2] != packets[-1][:2]:
            pass
        return summary(reply)


def ask_tcp(*packets):
    """Sends them all on one connection, a byte at a time."""
    with connect(*resolver()) as sock, sock.makefile("rb") as reader:
        for piece in each_byte(b"".join(struct.pack("!H", len(p)) + p for p in packets)):
            sock.sendall(piece)
        return [summary(reader.read(int.from_bytes(reader.read(2), "big"))) for _ in packets]


def ask_raw(packet):
    with connect(*resolver()) as sock, sock.makefile("rb") as reader:
        sock.sendall(struct.pack("!H", len(packet)) + packet)
        sock.shutdown(socket.SHUT_WR)
        return reader.read()[2:]


def each_byte(data):
    return [data[i : i + 1] for i in range(len(data))]


def client_hello(name, record_size=16384):
    """A real ClientHello, laid out in records of the given size."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    wire = ssl.MemoryBIO()
    try:
        context.wrap_bio(ssl.MemoryBIO(), wire, server_hostname=name).do_handshake()
    except ssl.SSLWantReadError:
        hello = wire.read()[5:]
    parts = [hello[i : i + record_size] for i in range(0, len(hello), record_size)]
    return b"".join(b"\x16\x03\x01" + struct.pack("!H", len(part)) + part for part in parts)
