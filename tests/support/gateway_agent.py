"""What the gateway's tests share: a service to talk to, and a raw client to run inside."""

import textwrap

TOKEN = "made-up-token-5f1c9a"
SECRET = "secret = env:API_TOKEN"

CLIENT = """
import http.client, socket, ssl, sys, time
context = ssl.create_default_context()

def connect(host="api.test"):
    return context.wrap_socket(socket.create_connection((host, 443), 30), server_hostname=host)

def rest(sock):
    return b"".join(iter(lambda: sock.recv(65536), b""))

def until(sock, end):
    got = b""
    while not got.endswith(end):
        got += sock.recv(1) or sys.exit(f"closed after {got}")
    return got

def ask(request):
    with connect() as sock:
        sock.sendall(request)
        return rest(sock)

def head(line, *fields):
    return "\\r\\n".join([f"{line} HTTP/1.1", "Host: api.test", *fields, "", ""]).encode()
"""


def service(user, lab, *lines, host="api.test"):
    """Arguments for a run with one service."""
    user.env["API_TOKEN"] = TOKEN
    head = ["[network]", f"ca = {lab.ca.file}", "[service api]", f"host = {host}"]
    return "-p", user.policy("\n".join([*head, *lines, ""]))


def client(code):
    return CLIENT + textwrap.dedent(code)


def read_head(sock):
    got = b""
    while not got.endswith(b"\r\n\r\n") and (byte := sock.recv(1)):
        got += byte
    return got
