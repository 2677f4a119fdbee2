"""h2spec, and the gRPC libraries for Go and Python, through the gateway."""

import socket
from xml.etree import ElementTree

import pytest

from gateway_agent import SECRET, TOKEN, service
from lab import clients, wait_until

SERVER = """
import concurrent.futures, grpc, sys

def once(request, call):
    seen = dict(call.invocation_metadata()).get("authorization", "none")
    print(seen, flush=True)
    call.set_trailing_metadata([("seen", seen)])
    return request

def each(requests, call):
    call.send_initial_metadata([])
    yield from requests

handlers = {
    "Once": grpc.unary_unary_rpc_method_handler(once),
    "Thrice": grpc.unary_stream_rpc_method_handler(lambda request, call: iter([request] * 3)),
    "Last": grpc.stream_unary_rpc_method_handler(lambda requests, call: list(requests)[-1]),
    "Each": grpc.stream_stream_rpc_method_handler(each),
}
drop = {"Drop": grpc.unary_unary_rpc_method_handler(lambda request, call: print("dropped") or b"")}
server = grpc.server(concurrent.futures.ThreadPoolExecutor(8), [
    grpc.method_handlers_generic_handler("lab.Echo", handlers),
    grpc.method_handlers_generic_handler("lab.Admin", drop)],
    compression=grpc.Compression.Gzip if sys.argv[3] else None)
pem = open(sys.argv[2], "rb").read()
server.add_secure_port(f"{sys.argv[1]}:50051", grpc.ssl_server_credentials([(pem, pem)]))
server.add_insecure_port("127.0.0.1:50052")
server.start()
print("up", flush=True)
server.wait_for_termination()
"""

CLIENT = """
import grpc, queue, sys

channel = grpc.secure_channel(sys.argv[1], grpc.ssl_channel_credentials(),
                              compression=grpc.Compression.Gzip if sys.argv[2] else None)
reply, call = channel.unary_unary("/lab.Echo/Once").with_call(b"x" * 3000000, timeout=50)
print("once", len(reply), dict(call.trailing_metadata())["seen"])
print("thrice", b"".join(channel.unary_stream("/lab.Echo/Thrice")(b"a", timeout=50)).decode())
print("last", channel.stream_unary("/lab.Echo/Last")(iter([b"a", b"b", b"c"]), timeout=50).decode())

queues = [queue.Queue(), queue.Queue()]
calls = [channel.stream_stream("/lab.Echo/Each")(iter(q.get, None), timeout=50) for q in queues]
for word in "ping", "pongm", "end":
    for i in 0, 1:
        queues[i].put(f"{i}{word}".encode())
        print("each", next(calls[i]).decode())
for i in 0, 1:
    queues[i].put(None)
    assert list(calls[i]) == []

for method in "/lab.Echo/Missing", "/lab.Admin/Drop":
    try:
        channel.unary_unary(method)(b"a", timeout=50)
    except grpc.RpcError as error:
        print(error.code().value[0], error.details().split("\\n")[0])
"""

# The second word ends as the secret begins, which must not hold its message back.
EXPECTED = [
    f"once 3000000 Bearer {'*' * len(TOKEN)}",
    "thrice aaa",
    "last c",
    *(f"each {i}{word}" for word in ("ping", "pongm", "end") for i in (0, 1)),
    "12 Method not found!",
    "7 agentrun refused POST /lab.Admin/Drop to [service api]: no rule allows it",
]


@pytest.fixture
def go(lab):
    return clients.installed(lab, "go-programs", "interop")


@pytest.mark.parametrize(
    ("upstream", "gzip"), [("", ""), ("upstream = http://127.0.0.1:50052", ""), ("", "gzip")]
)
@pytest.mark.parametrize("language", ["go", "python"])
def test_grpc_works_through_a_service_and_in_a_replay(user, net, lab, go, language, upstream, gzip):
    pem = user.write(user.home / "api.pem", lab.ca.issue("api.test"))
    argv = [lab.venv / "bin/python", "-c", SERVER, net.host("api.test"), pem, gzip]
    if upstream:
        server = user.host_spawn(*argv[:3], "127.0.0.1", pem, gzip)
    else:
        with net.far_side():
            server = user.host_spawn(*argv)
    server.wait_for("up")
    client = [go / "grpc-client"] if language == "go" else [lab.venv / "bin/python", "-c", CLIENT]
    reads = ["--read", go, "--read", lab.venv]
    rules = ["allow = POST /lab.Echo/*", SECRET, upstream]
    flags = [*service(user, lab, *rules, host="api.test:50051"), *reads]

    for extra in [], ["--record"]:
        run = user.run(*flags, *extra, "--", *client, "api.test:50051", gzip, status=0)
        assert run.stdout.splitlines() == EXPECTED
    assert server.stdout.splitlines() == ["up", *[f"Bearer {TOKEN}"] * 2]
    server.signal(9)
    assert user.run("replay", *reads, "last", status=0).stdout.splitlines() == EXPECTED


def listening(port):
    with socket.socket() as sock:
        return sock.connect_ex(("127.0.0.1", port)) == 0


def passed(report):
    cases = ElementTree.fromstring(report[report.index("<testsuites") :]).iter("testcase")
    return {(case.get("package"), case.get("classname")) for case in cases if len(case) == 0}


@pytest.mark.timeout(600)
@pytest.mark.parametrize("tls", [True, False])
def test_h2spec_passes_whatever_it_passes_against_nghttpd(user, lab, go, tls):
    tree = clients.unpacked(lab, "nghttpd")
    pem = user.write(user.home / "host.pem", lab.ca.issue("localhost", "127.0.0.1"))
    page = user.write(user.home / "pages/index.html", "x" * 1000)
    libraries = {"LD_LIBRARY_PATH": str(next(tree.glob("usr/lib/*-linux-gnu")))}
    serve = [tree / "usr/sbin/nghttpd", "-a", "127.0.0.1", "-d", page.parent, "8443"]
    user.host_spawn(*serve, *([pem, pem] if tls else ["--no-tls"]), env=libraries)
    wait_until(lambda: listening(8443))

    h2spec = f"{go}/h2spec --strict {'-t -k' * tls} -o 4 -j report.xml -p 8443 -h"
    alone = user.host("sh", "-c", f"{h2spec} 127.0.0.1; cat report.xml", timeout=280).stdout
    upstream = f"upstream = http{'s' * tls}://localhost:8443"
    flags = [*service(user, lab, "allow = /**", upstream, host="api.test:8443"), "--read", go]
    through = user.run(*flags, sh=f"{h2spec} api.test; cat report.xml", timeout=280).stdout
    print(
        f"h2spec: {len(passed(alone))} pass alone, and {len(passed(through))} through the gateway"
    )
    assert len(passed(alone)) > 120
    assert passed(alone) - passed(through) == set(), through.partition("Failures:")[2].partition(
        "<?xml"
    )[0]


NGINX = """
daemon off; master_process off; pid {dir}/pid; error_log stderr;
events {{}}
http {{
    client_body_temp_path {dir}; proxy_temp_path {dir}; fastcgi_temp_path {dir};
    uwsgi_temp_path {dir}; scgi_temp_path {dir}; access_log {dir}/log;
    ssl_certificate {dir}/host.pem; ssl_certificate_key {dir}/host.pem;
    keepalive_requests 100; http2_max_concurrent_streams 20;
    server {{ listen 127.0.0.1:8443 ssl http2; return 200 ok; }}
}}
"""


def test_each_request_arrives_once_at_a_server_that_rations_streams(user, lab):
    files = user.write(user.home / "nginx/host.pem", lab.ca.issue("localhost")).parent
    conf = user.write(files / "conf", NGINX.format(dir=files))
    user.host_spawn("/usr/sbin/nginx", "-c", conf)
    wait_until(lambda: listening(8443))
    flags = service(user, lab, "allow = POST /", "upstream = https://localhost:8443")
    user.write("body", "x" * 3000)
    r = user.run(*flags, sh="h2load -d body -n3000 -c4 -m50 https://api.test/", status=0)
    assert "protocol: h2" in r.stdout and "3000 2xx" in r.stdout
    wait_until(lambda: (files / "log").read_text().count('"POST / HTTP/2.0" 200') == 3000)
