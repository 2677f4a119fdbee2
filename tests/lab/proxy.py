"""A CONNECT proxy."""

import base64
import select
import socket


class Proxy:
    """Knows the hosts in `routes`, and greets in the same packet as it says yes."""

    def __init__(self, net, login=None, greeting=b""):
        self.login, self.greeting, self.routes, self.asked = login, greeting, {}, []
        self.server = net.tcp("proxy", 0, self._serve, address="127.0.0.1")
        self.at = f"127.0.0.1:{self.server.port}"

    def route(self, server, name=None):
        self.routes[f"{name or server.name}:{server.port}"] = (server.address, server.port)
        return server

    def _serve(self, client):
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := client.recv(1)):
            head += byte
        method, target, _ = head.decode().split(" ", 2)
        self.asked.append(f"{method} {target}")
        wanted = b"\r\nProxy-Authorization: Basic " + base64.b64encode((self.login or "").encode())
        if self.login and wanted + b"\r\n" not in head:
            client.sendall(b"HTTP/1.1 407 No\r\n\r\n" + head)
        elif target not in self.routes:
            client.sendall(b"HTTP/1.1 403 No\r\n\r\n")
        else:
            with socket.create_connection(self.routes[target]) as upstream:
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n" + self.greeting)
                other = {client: upstream, upstream: client}
                while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)
