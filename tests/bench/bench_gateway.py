"""The gateway beside nginx as a one-worker TLS reverse proxy with an access log.

Both take TLS from the client, attach a token, and keep verified TLS connections to one origin.
"""

import re
import socket
from functools import partial
from pathlib import Path
from subprocess import PIPE

from lab import wait_until

from .harness import Figure

ORIGIN, PROXY, PROXY_HTTP2 = 9443, 9444, 9445
MICROSECONDS = {"us": 1, "ms": 1e3, "s": 1e6}

NGINX = """
daemon off; master_process off; pid {dir}/{port}.pid; error_log stderr;
events {{}}
http {{
    client_body_temp_path {dir}; proxy_temp_path {dir}; fastcgi_temp_path {dir};
    uwsgi_temp_path {dir}; scgi_temp_path {dir};
    ssl_certificate {dir}/host.pem; ssl_certificate_key {dir}/host.pem; ssl_protocols TLSv1.3;
    keepalive_requests 1000000000;
    upstream origin {{ server 127.0.0.1:{origin}; keepalive 64; keepalive_requests 1000000000; }}
    server {{ listen 127.0.0.1:{port} ssl {http2}; {server} }}
}}
"""
SERVE = "access_log off; root {dir};"
FORWARD = """
    access_log {dir}/access.log;
    location / {{
        proxy_pass https://origin; proxy_http_version 1.1; proxy_set_header Connection "";
        proxy_set_header Authorization "Bearer made-up-token"; proxy_max_temp_file_size 0;
        proxy_ssl_verify on; proxy_ssl_trusted_certificate {ca}; proxy_ssl_name localhost;
        proxy_ssl_protocols TLSv1.3;
    }}
"""
POLICY = """
    [network]
    ca = {ca}
    [service api]
    host = api.test
    upstream = https://localhost:{origin}
    allow = GET /*
    secret = env:API_TOKEN
"""


def listening(port):
    with socket.socket() as sock:
        return sock.connect_ex(("127.0.0.1", port)) == 0


class Setting:
    def __init__(self, bench):
        self.bench, self.user = bench, bench.user
        files = self.user.home / "nginx"
        self.places = {"dir": files, "ca": bench.lab.ca.file, "origin": ORIGIN}
        self.user.write(files / "host.pem", bench.lab.ca.issue("localhost", "127.0.0.1"))
        self.user.write(files / "small", "x" * 1000)
        self.large = bench.size(5 * 10**9, quick=10**6)
        with self.user.write(files / "large", "").open("wb") as sparse:
            sparse.truncate(self.large)
        self.nginx(ORIGIN, SERVE)
        self.proxy = self.nginx(PROXY, FORWARD)
        self.nginx(PROXY_HTTP2, FORWARD, "http2")
        self.user.env["API_TOKEN"] = "made-up-token"
        policy = self.user.policy(POLICY.format(**self.places))
        self.sandbox = [bench.lab.agentrun, "-p", policy, "--rm", "--"]

    def nginx(self, port, server, http2=""):
        server = server.format(**self.places)
        text = NGINX.format(port=port, server=server, http2=http2, **self.places)
        conf = self.user.write(self.places["dir"] / f"{port}.conf", text)
        process = self.user.host_spawn("/usr/sbin/nginx", "-c", conf)
        wait_until(partial(listening, port))
        return process

    def wrk(self, connections, port=None):
        """What wrk says of a server on the host, or else of the service from inside a sandbox."""
        url = f"https://127.0.0.1:{port}/small" if port else "https://api.test/small"
        load = ["wrk", "-t1", f"-c{connections}", f"-d{self.bench.size(3, quick=1)}", "--latency"]
        report = self.user.host(*([] if port else self.sandbox), *load, url, status=0).stdout
        assert "Non-2xx" not in report and "Socket errors" not in report, report
        return report

    def rate(self, port=None):
        return float(re.search(r"Requests/sec: +(\S+)", self.wrk(64, port))[1])

    def http2_rate(self, port=None):
        url = f"https://127.0.0.1:{port}/small" if port else "https://api.test/small"
        load = ["h2load", "-t1", "-c4", "-m16", f"-n{self.bench.size(40000, quick=500)}"]
        report = self.user.host(*([] if port else self.sandbox), *load, url, status=0).stdout
        assert "protocol: h2" in report and " 0 failed" in report and " 0 4xx, 0 5xx" in report, (
            report
        )
        return float(re.search(r"([\d.]+) req/s", report)[1])

    def latency_ms(self, port=None):
        number, unit = re.search(r"50% +([\d.]+)(\w+)", self.wrk(1, port)).groups()
        return float(number) * MICROSECONDS[unit] / 1000

    def peaks_mib(self):
        fetch = "curl -fsS -o /dev/null -w %{size_download}"
        script = f"{fetch} https://api.test/large; echo; read -r line"
        run = self.user.host_spawn(*self.sandbox, "sh", "-c", script, stdin=PIPE)
        assert int(run.wait_for("\n", timeout=600).stdout) == self.large
        commands = self.bench.lab.processes()
        (gateway,) = (p for p in run.descendants() if commands[p] == ["agentrun-gateway"])
        peer = ["--cacert", self.places["ca"], f"https://127.0.0.1:{PROXY}/large"]
        self.user.host(*fetch.split(), *peer, status=0, timeout=600)
        peaks = [[peak_mib(pid)] for pid in (gateway, self.proxy.pid)]
        run.send("\n")
        run.wait(0)
        return peaks

    def first_response_ms(self):
        """The peer's curl loads the same roots as ours, and goes to an nginx that is already up."""
        system = Path("/etc/ssl/certs/ca-certificates.crt").read_text()
        roots = self.user.write("roots.pem", system + self.places["ca"].read_text())
        curl = ["curl", "-fsS", "-o", "/dev/null"]
        bwrap = [*self.bench.bwrap()[:-1], "--share-net", "--"]
        return self.bench.time_commands(
            self.bench.size(40, quick=1),
            [*self.sandbox, *curl, "https://api.test/small"],
            [*bwrap, *curl, "--cacert", roots, f"https://127.0.0.1:{PROXY}/small"],
        )


def peak_mib(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def measure(bench):
    s, rounds = Setting(bench), bench.size(5, quick=1)
    ours, theirs = bench.alternate(rounds, s.rate, partial(s.rate, PROXY))
    yield Figure("requests, 64 connections", "/s", ours, "nginx", theirs, (">=", 1))

    ours, theirs = bench.alternate(rounds, s.http2_rate, partial(s.http2_rate, PROXY_HTTP2))
    yield Figure("HTTP/2 requests, 64 streams", "/s", ours, "nginx", theirs, (">=", 0.9))

    direct, *proxied = bench.alternate(
        rounds, partial(s.latency_ms, ORIGIN), s.latency_ms, partial(s.latency_ms, PROXY)
    )
    ours, theirs = ([a - b for a, b in zip(each, direct, strict=True)] for each in proxied)
    yield Figure("added latency", "ms", ours, "nginx", theirs, ("<", 0.5), absolute=True)

    ours, theirs = s.peaks_mib()
    yield Figure("peak RSS, 5 GB body", "MiB", ours, "nginx", theirs, ("<", 20), absolute=True)

    ours, theirs = s.first_response_ms()
    yield Figure("start to first HTTPS response", "ms", ours, "bwrap + nginx", theirs, ("<=", 2.5))
