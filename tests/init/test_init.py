"""Init shares its uid with the agent, and must outlast what that allows."""

from sandboxes import Sandbox

STARVE = """
import os, resource
for thread in os.listdir("/proc/1/task"):
    try: resource.prlimit(int(thread), resource.RLIMIT_NOFILE, (0, 0))
    except OSError: print("refused")
"""


def test_the_agent_can_lower_its_own_limits_but_not_inits(user):
    box = Sandbox(user)
    assert box.exec("--", "prlimit", "--nofile=9", "sh", "-c", "ulimit -n").stdout == "9\n"
    assert set(box.exec("--", "python3", "-ISc", STARVE).stdout.split()) == {"refused"}
    assert box.exec("echo", "alive").stdout == "alive\n"
    box.stop()
