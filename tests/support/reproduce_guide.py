"""The guide to reproducing a run, for a script in the agent's place and for the real one."""

from pathlib import Path

import manual
from lab import kernel
from lab.models import Call, Provider, Say

SYSTEM_BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")
EDIT = "sed -i 's/a - b/a * b/' calc.py"
FAULTY = "def add(a, b):\n    return a - b\n"


def install(user, program):
    """Where Claude Code's installer puts it."""
    version = user.write(user.home / ".local/share/claude/versions/1", "")
    (user.home / ".local/bin").mkdir()
    (user.home / ".local/bin/claude").symlink_to(version)
    user.env["PATH"] = f"{user.home}/.local/bin:{user.env['PATH']}"
    user.host("true")
    kernel.bind(program, version, read_only=True)


def follow(lab, net, user, colleague, program):
    provider = Provider([Call("Bash", command=EDIT), Say("I mended add().")])
    model = net.https("api.anthropic.com", provider)
    user.env["ANTHROPIC_API_KEY"] = "made-up-key"
    calc = user.write("calc.py", FAULTY)
    install(user, program)
    kernel.bind(user.write(user.tmp / "bundle", Path(lab.ca.file).read_bytes()), SYSTEM_BUNDLE)
    try:
        manual.follow(user, "reproduce", "--record")
    finally:
        kernel.unmount(SYSTEM_BUNDLE)
    asked = len(model.requests)
    manual.follow(user, "reproduce", "agentrun export")

    install(colleague, program)
    colleague.write("run.bundle", (user.workspace / "run.bundle").read_bytes())
    with_no_agent = colleague.run("replay", "--shell=last", "run.bundle", sh="cat calc.py")
    assert with_no_agent.stdout == FAULTY and "left other files" in with_no_agent.stderr
    assert "left other files" not in manual.follow(colleague, "reproduce", "--shell=last")
    manual.follow(colleague, "reproduce", "diverged", status=1)
    assert len(model.requests) == asked and calc.read_text() == FAULTY
