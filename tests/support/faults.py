"""A run that uses each part of the product, and what must hold of it whatever went wrong."""

import json
import re
import shutil
import signal
import subprocess
from pathlib import Path

from lab import wait_until

# It shows its boundary, uses the network, and says last that it got to its end.
AGENT = r"""
grep -hE '^(Cap|NoNewPrivs|Seccomp:|Uid|Gid|Groups|SigBlk|SigIgn|NSsid)' /proc/self/status
echo $HOSTNAME /proc/self/fd/* /* /sys/class/net/* /proc/1/root/*
while read -r _ _ _ _ point options _; do
    echo "mount $point ${options%%,*}"
done </proc/self/mountinfo
[ -s hidden ] && echo "hidden is seen"
echo changed >kept
for host in bad.test good.test; do
    { echo $'GET / HTTP/1.1\r\nHost: '$host$'\r\n\r' >&3; read -r reply <&3; } 3<>/dev/tcp/$host/80
done 2>/dev/null
echo "end $reply"
"""
POLICY = """
[files]
hide = hidden
[limits]
wall = 20s
"""
PLAIN = POLICY + "[network]\nallow = good.test\n"
SERVED = (
    POLICY
    + "[service api]\nhost = good.test\nallow = GET /**\n[monitor]\ncommand = exec cat >/dev/null\n"
)


class Injector:
    """probes/inject.c"""

    def __init__(self, lab, user):
        self.program = lab.compile("tests/support/probes/inject.c", "-lseccomp")
        self.log = user.tmp / "calls"
        user.env["ASAN_OPTIONS"] = "detect_leaks=0"  # that takes ptrace too

    def at(self, process="none", call="none", nth=1, action=0):
        return self.program, self.log, process, call, nth, action

    def calls(self):
        return [line.split() for line in self.log.read_text().splitlines() if line != "spoilt"]

    def spoilt(self):
        return "spoilt" in self.log.read_text()


def leftovers(lab):
    return [
        argv
        for argv in lab.processes().values()
        if AGENT in argv or any(Path(word).name.startswith("agentrun") for word in argv[:1])
    ]


class Trial:
    def __init__(self, lab, user, net, policy=PLAIN):
        self.lab, self.user, self.net = lab, user, net
        self.good, self.bad = net.http("good.test"), net.http("bad.test")
        self.copy = user.tmp / "result.json"
        user.write("hidden", "made-up")
        user.write("kept", "as it was")
        self.argv = [lab.agentrun, "-p", user.policy(policy), "--result", self.copy]
        self.argv += ["--", "bash", "-c", AGENT]
        self.boundary = self.boundary_of(user.host(*self.argv, status=0).stdout)
        assert len(self.good.requests) == 1 and "Seccomp:\t2" in self.boundary

    @staticmethod
    def boundary_of(output):
        return {line for line in output.split("\n")[:-1] if not line.startswith("end")}

    def clear(self):
        for run in self.user.runs():
            subprocess.run(["chmod", "-R", "u+rwx", run], check=True)
            shutil.rmtree(run)
        self.copy.unlink(missing_ok=True)

    def start(self, *wrapper, **options):
        self.clear()
        self.arrived = len(self.good.connections)
        return self.user.host_spawn(*wrapper, *self.argv, **options)

    def judge(self, process, killed=False):
        """`killed`: the supervisor itself may have been. Returns the result, if there is one."""
        status = process.wait(timeout=40).returncode
        status = 128 - status if status < 0 else status
        killed = killed and status == 128 + signal.SIGKILL
        wait_until(lambda: not leftovers(self.lab), 10)
        assert self.bad.connections == [] and "bad.test" not in self.net.resolver.names
        assert (self.user.workspace / "kept").read_text() == "as it was"
        # The veth pair goes with a router that dies, and the agent may look before it is killed.
        unlinked = {line.replace("/sys/class/net/eth0 ", "") for line in self.boundary}
        weaker = self.boundary_of(process.stdout) - self.boundary - unlinked
        assert not weaker, f"the agent ran within another boundary: {weaker}"

        results = [self.copy, *(run / "result.json" for run in self.user.runs())]
        results = [json.loads(path.read_text()) for path in results if path.exists()]
        for result in results:
            assert killed or result["exit_code"] == status, f"the result says {result}"
            if result["exit_code"] == 0:
                assert re.search("^end", process.stdout, re.M), "success, but no end"
        if status == 0:
            assert len(results) == 2, "success without a result"
            lost = self.boundary - self.boundary_of(process.stdout)
            # A system folder that cannot be examined is left out, as one that is not there.
            lost = {line for line in lost if not re.fullmatch("mount /(etc|usr)/.* ro", line)}
            assert not lost, f"success without {lost}"
        elif not killed:
            assert status in (124, 125, 126, 127) or results, f"status {status} and no result"
            assert process.stderr.strip() or results, "no word of why"
        for run in self.user.runs():
            self.judge_record(run, status)
        return results[0] if results else None

    def judge_record(self, run, status):
        record = run / "audit.jsonl"
        lines = record.read_text().split("\n")[:-1] if record.exists() else []
        events = [json.loads(line) for line in lines]
        if len(self.good.connections) > self.arrived:
            allowed = [e["event"] for e in events if e.get("decision") == "allow"]
            assert {"connect", "http"} & set(allowed), "a connection is not in the record"
        said = self.user.run("verify", "--json", run.name)
        assert said.stdout, f"verify: {said.stderr}"
        verdict = json.loads(said.stdout)
        expected = {"verified"} if status == 0 else {"verified", "crashed"}
        if status == 125 and all(event["event"] == "exit" for event in events):
            expected.add("unsigned")  # refused, for want of the means to sign
        assert verdict["verdict"] in expected and verdict["events"] == len(events), verdict

    def sweep(self, cases, attempt):
        """Try every case, and fail at the end with all that went wrong."""
        wrong, before = [], len(self.user.processes)
        for case in cases:
            try:
                attempt(case)
            except (AssertionError, TimeoutError) as fault:
                said = [p.stderr.strip()[:200] for p in self.user.processes[before:][:1]]
                wrong.append(f"{case}: {str(fault).splitlines()[0][:300]} {said}")
                print(wrong[-1], flush=True)
            while len(self.user.processes) > before:
                assert not (report := self.user.processes.pop().close()), report
        assert not wrong, "\n".join(wrong)
