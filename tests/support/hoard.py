"""hoard.py serve | hoard.py HOST PORT COUNT: holds connections, and prints how many still echo."""

import resource
import selectors
import socket
import sys


def serve():
    listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
    print(listener.getsockname()[1], flush=True)
    selector = selectors.DefaultSelector()
    selector.register(listener, selectors.EVENT_READ)
    while True:
        for key, _ in selector.select():
            if key.fileobj is listener:
                selector.register(listener.accept()[0], selectors.EVENT_READ)
            elif not echo(key.fileobj):
                selector.unregister(key.fileobj).fileobj.close()


def echo(sock):
    try:
        return sock.send(sock.recv(1))
    except OSError:
        return 0


def hold(host, port, count):
    address, held = (socket.gethostbyname(host), int(port)), []
    try:
        while len(held) < int(count):
            held.append(socket.create_connection(address, timeout=60))
    except ConnectionError:
        pass
    print(sum(sock.send(b"x") and sock.recv(1) == b"x" for sock in held))


_, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
serve() if sys.argv[1] == "serve" else hold(*sys.argv[1:])
