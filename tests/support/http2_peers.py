"""An HTTP/2 server from Node, and a client that writes its frames by hand."""

import json
import socket
import textwrap

from gateway_agent import CLIENT

SERVER = """
const fs = require('fs'), http2 = require('http2');
const [plain, secure, pem, both] = process.argv.slice(1);
let sessions = 0, declined = 0;
function answer(request, reply) {
    const {url, method, headers, httpVersion: version, stream} = request;
    const say = line => fs.writeSync(1, JSON.stringify(line) + '\\n');
    say({url, method, headers, version, sessions});
    stream?.on('error', () => {}).on('close', () => url == '/forever' && say('closed'));
    if (url == '/declined' && declined++ == 0)
        return stream.close(http2.constants.NGHTTP2_REFUSED_STREAM);
    if (url == '/hints') {
        for (const status of [102, 103]) stream.additionalHeaders({':status': status, link: 'a'});
        return request.resume().on('end', () =>
            reply.writeHead(200, {date: 'x', trailer: 'y'}).end(`${Object.keys(headers).sort()}`));
    }
    if (url == '/calm') return stream.close(http2.constants.NGHTTP2_ENHANCE_YOUR_CALM);
    if (url == '/forever') return reply.write('begun\\n');
    if (url == '/broken') return reply.write('some', () => stream.destroy(new Error('broken')));
    if (url == '/large') return reply.end(Buffer.alloc(48 << 20));
    if (url == '/compressed')
        return reply.writeHead(200, {'content-type': 'application/grpc'})
            .end(Buffer.from([1, 0, 0, 0, 1, 9]));
    if (method == 'GET') return reply.end(`over ${version}\\n`);
    reply.addTrailers({'x-late': headers.authorization || 'none'});
    request.pipe(reply);
}
const key = fs.readFileSync(pem);
const limits = {maxHeaderListPairs: 999, maxSessionMemory: 999};
const options = {key, cert: key, allowHTTP1: both == 'both', ...limits};
http2.createServer(answer).listen({fd: +plain}, () => http2.createSecureServer(options, answer)
    .on('connect', (request, reply) => request.pipe(reply.writeHead(200)))
    .on('session', () => sessions++).listen({fd: +secure}, () => console.log('"up"')));
"""

FRAMES = r"""
import struct
context.set_alpn_protocols(["h2"])
DATA, HEADERS, RESET, SETTINGS, PING, GOAWAY, WINDOW, CONTINUATION = 0, 1, 3, 4, 6, 7, 8, 9

def frame(kind, flags, stream, payload=b""):
    return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload

def literal(text):
    n, size = len(text) - 127, b"\x7f"
    if n < 0:
        return bytes([len(text)]) + text.encode()
    while n >= 128:
        size, n = size + bytes([n & 127 | 128]), n >> 7
    return size + bytes([n]) + text.encode()

def request(stream, line, *fields, host="api.test", end=True):
    method, path = line.split(" ", 1)
    pseudo = [(":method", method), (":scheme", "https"), (":authority", host), (":path", path)]
    block = b"".join(b"\0" + literal(k) + literal(v) for k, v in [*pseudo, *fields])
    starts = range(0, len(block), 16384)
    return b"".join(
        frame(CONTINUATION if at else HEADERS, (end and not at) | 4 * (at == starts[-1]), stream,
              block[at : at + 16384]) for at in starts)

class Peer:
    def __init__(self):
        self.sock = connect()
        self.file, self.send = self.sock.makefile("rb"), self.sock.sendall
        self.send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS, 0, 0))

    def frames(self):
        while head := self.file.read(9):
            size, flags, stream = struct.unpack(">IBI", head)
            if size & 255 == SETTINGS and not flags:
                self.send(frame(SETTINGS, 1, 0))
            yield size & 255, flags, stream, self.file.read(size >> 8)

    def answer(self, wanted):
        body = ""
        for kind, flags, stream, payload in self.frames():
            if kind == GOAWAY:
                return f"goaway {payload[7]}"
            if stream == wanted and kind == RESET:
                return f"{body}reset {payload[3]}"
            if stream == wanted and kind == DATA:
                body += payload.decode()
            if stream == wanted and kind in (DATA, HEADERS) and flags & 1:
                return body.split("\n")[0]
"""


def frames_client(code):
    return CLIENT + FRAMES + textwrap.dedent(code)


class NodeServer:
    """Speaks HTTP/2 on ports 443 and 80; with `both`, HTTP/1.1 too on the first."""

    def __init__(self, user, net, lab, name="api.test", both=False):
        lab.need("node")
        pem = user.write(user.home / f"{name}.pem", lab.ca.issue(name))
        address = net.host(name)
        with net.far_side():
            sockets = [socket.create_server((address, port)) for port in (80, 443)]
        with sockets[0], sockets[1]:
            fds = [sock.fileno() for sock in sockets]
            argv = ["node", "-e", SERVER, *map(str, fds), pem, "both" if both else "one"]
            self.process = user.host_spawn(*argv, pass_fds=fds)
        self.process.wait_for('"up"')

    @property
    def requests(self):
        lines = map(json.loads, self.process.stdout.splitlines())
        return [line for line in lines if isinstance(line, dict)]
