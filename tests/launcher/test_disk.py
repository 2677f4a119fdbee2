"""limits.disk"""

import pytest
from test_quotas import assert_aborted

from lab import images

LIMIT = ["--set", "limits.disk=4M"]
FILL = "head -c 6M /dev/zero"


@pytest.mark.root
@pytest.mark.parametrize(
    "script",
    [
        f"{FILL} >big",
        f"{FILL} >cache/big",
        f"{FILL} >out/big",
        f"mkdir d; exec >d/big; chmod 0 d; {FILL}; sleep 50",
        f"exec >big; rm big; {FILL}; sleep 50",
        "for d in . cache out; do head -c 2M /dev/zero >$d/part; done; trap '' TERM; sleep 50",
    ],
    ids=["workspace", "cache", "write", "closed", "deleted", "together"],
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
