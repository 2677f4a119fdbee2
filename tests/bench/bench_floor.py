"""The least that the design can cost: its kernel work alone, beside the same peers."""

import json
import shutil
from functools import partial

from lab import wait_until

from . import bench_files, bench_gateway, bench_launches, bench_start, bench_stream
from .harness import Figure

OVERLAY = """
    mkdir "$0" "$0/upper" "$0/work"
    layers="lowerdir=$PWD,upperdir=$0/upper,workdir=$0/work"
    mount -t overlay -o "$layers,userxattr,volatile" overlay "$PWD"
    cd "$PWD" && exec "$@"
"""


def launches(bench):
    program = shutil.copy(bench.lab.build / "tests/floor", bench.lab.dir)
    runs = bench.user.write(bench.user.tmp / "runs/README", "").parent
    floor = [program, bench.lab.prefix / "share/agentrun", runs, "/bin/true"]
    bwrap = [*bench.bwrap(), "/bin/true"]
    ours, theirs = bench.time_commands(bench.size(300, quick=2), floor, bwrap)
    yield Figure("floor: start to exit", "ms", ours, "bwrap", theirs, ("<=", bench_start.TARGET))
    authority = bench.lab.compile("tests/bench/authority_floor.c", "-lssl", "-lcrypto")
    with_service = [program, "-a", authority, *floor[1:]]
    ours, theirs = bench.time_commands(bench.size(300, quick=2), with_service, bwrap)
    target = ("<=", bench_start.SERVICE_TARGET)
    yield Figure("floor: start to exit, with a service", "ms", ours, "bwrap", theirs, target)
    ours, theirs = bench.alternate(
        bench.size(3, quick=1), *(partial(bench_launches.rate, bench, c) for c in (floor, bwrap))
    )
    target = (">=", bench_launches.TARGET)
    yield Figure("floor: launches, 16 at once", "/s", ours, "bwrap", theirs, target)


def first_status(bench):
    bench_files.make_repository(bench)
    layers = (bench.user.tmp / f"layers{n}" for n in range(100))

    def timed(*prefix):
        done = bench.user.host(*prefix, "python3", "-c", bench_files.STOPWATCH, "status", status=0)
        return json.loads(done.stdout)[0]

    ours, theirs = bench.alternate(
        bench.size(11, quick=1),
        lambda: timed("unshare", "-cm", "--keep-caps", "sh", "-ec", OVERLAY, next(layers)),
        timed,
    )
    target = ("<=", bench_files.FIRST_STATUS_TARGET)
    yield Figure("floor: the first git status on an overlay", "ms", ours, "outside", theirs, target)


def download(bench):
    stream = bench.lab.compile("tests/bench/stream.c")
    server = int(bench.user.host_spawn(stream, "serve").wait_for("\n").stdout)
    relay = int(bench.user.host_spawn(stream, "relay", server).wait_for("\n").stdout)
    ours, theirs = bench.alternate(
        bench.size(7, quick=1),
        *(
            partial(bench_stream.rate, bench, [], "download", "127.0.0.1", p)
            for p in (relay, server)
        ),
    )
    target = (">=", bench_stream.TARGET)
    yield Figure("floor: TCP download", "Gbit/s", ours, "loopback", theirs, target)


def requests(bench):
    s, port = bench_gateway.Setting(bench), 9446
    program = bench.lab.compile("tests/bench/gateway_floor.c", "-lssl", "-lcrypto")
    files = s.places["dir"]
    bench.user.host_spawn(program, port, bench_gateway.ORIGIN, files / "host.pem", files / "record")
    wait_until(partial(bench_gateway.listening, port))
    ours, theirs = bench.alternate(
        bench.size(5, quick=1), partial(s.rate, port), partial(s.rate, bench_gateway.PROXY)
    )
    yield Figure("floor: requests, 64 connections", "/s", ours, "nginx", theirs, (">=", 1))


def measure(bench):
    yield from launches(bench)
    yield from download(bench)
    yield from first_status(bench)
    yield from requests(bench)
