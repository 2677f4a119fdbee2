"""limits.disk"""

import json

import pytest
from test_quotas import assert_aborted

from lab import images

LIMIT = ["--set", "limits.disk=4M"]
FILL = "head -c 6M /dev/zero"
UNDUMPABLE = """import ctypes, os, time
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
fd = os.open("big", os.O_CREAT | os.O_WRONLY)
os.unlink("big")
os.write(fd, bytes(6 << 20))
time.sleep(50)"""


@pytest.mark.root
@pytest.mark.parametrize(
    "script",
    [
        f"{FILL} >big",
        f"{FILL} >cache/big",
        f"{FILL} >out/big",
        f"mkdir d; exec >d/big; chmod 0 d; {FILL}; sleep 50",
        f"exec >big; rm big; {FILL}; sleep 50",
        f"exec python3 -c '{UNDUMPABLE}'",
        "for d in . cache out; do head -c 2M /dev/zero >$d/part; done; trap '' TERM; sleep 50",
    ],
    ids=["workspace", "cache", "write", "closed", "deleted", "undumpable", "together"],
)
def test_too_much_ends_the_run(user, script):
    user.write("cache/seed", "")
    user.write("out/seed", "")
    flags = ["--cache", "cache", "--write", "out", "--set", "limits.grace=50s"]
    r = user.run(*LIMIT, *flags, sh=script, timeout=30)
    assert_aborted(r, "disk", "sampling")
    assert r.result["limits"]["disk"]["limit_bytes"] == 4 << 20


@pytest.mark.parametrize("mode", ["overlay", "copy"])
def test_only_what_the_agent_writes_to_disk_counts(user, mode):
    user.write("there", b"x" * (6 << 20))
    user.write("out/there", b"x" * (6 << 20))
    script = """
        cat there out/there >/tmp/memory; truncate -s 1G sparse
        head -c 3M /dev/zero >small; ln small link; sleep 0.1
    """
    user.run(*LIMIT, "--set", f"files.mode={mode}", "--write", "out", sh=script, status=0)


def test_writes_to_an_image_count(user):
    flags = images.add(user, "app", images.entry("big", bytes(6 << 20)))
    user.run(*LIMIT, *flags, sh="cat /big >/dev/null", status=0)
    assert_aborted(user.run(*LIMIT, *flags, sh="cat /big >/tmp/big"), "disk", "sampling")


@pytest.mark.parametrize(("size", "reason"), [("1M", None), ("6M", "disk")])
def test_the_output_log_of_a_started_command_counts(user, size, reason):
    run_id = user.run("start", *LIMIT, sh=f"head -c {size} /dev/zero", status=0).stdout.strip()
    assert json.loads(user.run("wait", run_id, "--json").stdout)["reason"] == reason


def test_a_recording_counts(user):
    user.run(*LIMIT, sh=FILL, status=0)
    assert_aborted(user.run(*LIMIT, "--record", sh=FILL), "disk", "sampling")
