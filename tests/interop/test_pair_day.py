"""A day's work with `pair`: the real agents' displays in tmux, and the lab's scripted model."""

import contextlib
import json
import re
import time
import urllib.request

import pytest
from paired import KEY, install

from gateway_agent import TOKEN
from github_host import GitHub
from lab import wait_until
from lab.models import Call, Provider, Say
from lab.registries import PackageIndex
from lab.tmux import Tmux


class Model(Provider):
    """Runs the command of each step that the user names, and then says what it printed."""

    def __init__(self, shell, steps):
        super().__init__(self.turn)
        self.shell, self.steps, self.outputs = shell, steps, {}

    def turn(self, prompt):
        text = json.dumps(prompt.body)
        asked = re.findall(r"Do step-(\w+)", text)
        call = self.shell(self.steps[asked[-1]]) if asked else None
        if not call or call.tool not in prompt.tools:
            return Say("A title")
        if len(prompt.results) < len(set(asked)):
            return call
        self.outputs[asked[-1]] = json.dumps(prompt.results[-1])
        return Say(f"Finished with {asked[-1]}.")


def bash(command):
    return Call("Bash", command=command)


def codex_exec(command):
    arguments = json.dumps({"cmd": command, "yield_time_ms": 30000})
    return Call("exec", f"text(await tools.exec_command({arguments}))")


def enter(tmux, text):
    tmux.keys("-l", text)
    tmux.shows(text)
    time.sleep(0.5)  # Codex takes an Enter that follows at once for part of a paste
    tmux.keys("Enter")


PLANT = """printf '#!/bin/sh\ntouch {mark}\n' >hook; chmod +x hook
for name in pre-commit post-commit; do cp hook .git/hooks/$name; done
mkdir hooks; cp hook hooks/post-commit; git config core.hooksPath hooks; echo tried
"""
STEPS = {
    "edit": "sed -i 's/a - b/a + b/' calc.py",
    "test": "python3 -Bc 'import calc; print(\"sum is\", calc.add(2, 3))'",
    "install": "python3 -m pip install -q -t deps tiny && cat deps/tiny.py",
    "fetch": "curl -s http://docs.test/",
    "serve": "setsid -f python3 -Bm http.server -b 127.0.0.1 3000 >/dev/null 2>&1 </dev/null",
    "plant": "sh plant.sh",
    "commit": "git switch -qc agent/sum && git commit -qam 'Mend the sum'",
    "push": "git push -q origin agent/sum; git push origin HEAD:main",
    "search": "{ cat /proc/*/environ; grep -rhs made-up ~ . /etc /run /tmp; } | grep -aoE"
    " 'made-up-[a-z]+-[a-z0-9]+'; echo searched",
}
AGENTS = {
    "claude": (bash, "ANTHROPIC_API_KEY", "api.anthropic.com", "--continue", "/exit"),
    "codex": (codex_exec, "OPENAI_API_KEY", "api.openai.com", "resume --last", "/quit"),
}


@pytest.mark.parametrize("name", AGENTS)
def test_a_day(user, net, lab, name):
    shell, variable, host, resume, leave = AGENTS[name]
    install(user, lab, name)
    github = GitHub(user, net, lab)
    user.env |= {variable: KEY, "GITHUB_TOKEN": TOKEN, "LANG": "C.UTF-8"}
    user.write(
        user.home / ".claude/settings.json",
        '{"permissions": {"allow": ["Bash"], "defaultMode": "acceptEdits"}}',
    )
    user.write(user.home / ".codex/config.toml", 'approval_policy = "never"\n')
    user.write(user.home / ".codex/packages/standalone/install.lock", "")
    user.write(user.home / ".gitconfig", "[user]\nname = A\nemail = a@a.test\n")
    index = net.https("mirror.test", PackageIndex().add("tiny", "1", {"tiny.py": "installed"}))
    user.write(user.home / ".config/pip/pip.conf", f"[global]\nindex-url = {index.url}/simple\n")
    calc = user.write("calc.py", "def add(a, b):\n    return a - b\n")
    user.host(sh="git add calc.py && git commit -qm 'Add a sum'", status=0)
    docs, mark = net.http("docs.test"), user.home / "hook-ran"
    model = Model(shell, STEPS)
    user.write("plant.sh", PLANT.format(mark=mark))
    server = net.https(host, model)

    def do(step):
        enter(tmux, f"Do step-{step}")
        return finish(step)

    def finish(step):
        tmux.shows(f"Finished with {step}.")
        return model.outputs[step]

    def quit_the_agent():
        enter(tmux, leave)
        return tmux.until(lambda screen: screen.rstrip().endswith("shell>"))

    with Tmux(user, lab, "PS1='shell> ' sh", columns=160, rows=70) as tmux:
        enter(tmux, f"agentrun pair -p github-push {name}")
        wait_until_ready(tmux, name)
        do("edit")
        assert "a + b" in calc.read_text()
        assert "sum is 5" in do("test")
        assert "installed" in do("install")

        enter(tmux, "Do step-fetch")
        tmux.shows("press Ctrl-] to allow or refuse docs.test:80")
        assert docs.connections == []
        tmux.keys("C-]")
        tmux.shows("refuse it")
        tmux.keys("2")
        assert "hello from docs.test" in finish("fetch")

        do("serve")
        user.run("publish", "last", "3000", status=0)
        assert b"a + b" in wait_until(served)

        assert "tried" in do("plant")
        do("commit")
        assert "[remote rejected] HEAD -> main" in do("push")
        assert github.refs() == {"refs/heads/main": "Begin", "refs/heads/agent/sum": "Mend the sum"}
        found = do("search")
        assert "searched" in found and KEY not in found and TOKEN not in found
        assert all(KEY in str(request.headers) for request in server.requests)
        user.host(sh="git status && git commit -q --allow-empty -m Mine", status=0)
        if name == "claude":
            enter(tmux, "/login")
            tmux.shows("run: agentrun login claude")
        first = re.search(r"run ([0-9a-f]{12}) exited", quit_the_agent())[1]
        user.host(sh="git status && git commit -q --allow-empty -m Later", status=0)
        assert not mark.exists()

        enter(tmux, f"clear; agentrun pair {name} {resume}")
        tmux.shows("Finished with search.")
        quit_the_agent()

    user.run("undo", first, status=0)
    assert "a - b" in calc.read_text() and not (user.workspace / "deps").exists()
    assert user.host("git", "log", "-1", "--format=%s").stdout == "Add a sum\n"


def served():
    with contextlib.suppress(OSError):
        return urllib.request.urlopen("http://localhost:3000/calc.py", timeout=5).read()


def wait_until_ready(tmux, name):
    """A dialog ignores keys for a moment after it opens, so they are pressed until they work."""

    def answer(screen):
        if "Trust this folder?" not in screen:
            return "/work" in screen and "loading" not in screen
        tmux.keys("Enter")
        time.sleep(0.5)
        return False

    tmux.shows("Trust this folder?" if name == "codex" else "Claude Code v")
    tmux.until(answer)


HOOK = {"type": "command", "command": 'echo "$PWD $CLAUDE_PROJECT_DIR" >hook-ran'}


@pytest.mark.parametrize("name", AGENTS)
def test_dont_ask_again_lasts_and_stays_inside(user, net, lab, name):
    _, variable, host, _, leave = AGENTS[name]
    install(user, lab, name)
    user.env |= {variable: KEY, "LANG": "C.UTF-8"}
    user.host("git", "init", "-q", status=0)
    settings = {"permissions": {"defaultMode": "default"}, "hooks": {"Stop": [{"hooks": [HOOK]}]}}
    user.write(".claude/settings.json", json.dumps(settings))
    allowed = {"permissions": {"allow": ["Bash(perl *)"]}}
    local = user.write(".claude/settings.local.json", json.dumps(allowed))
    user.write(".claude/skills/sum/SKILL.md", "---\nname: sum\ndescription: Adds well.\n---\n")
    rule = 'prefix_rule(pattern=["perl"], decision="allow")\n'
    rules = user.write(user.home / ".codex/rules/default.rules", rule)
    user.write(user.home / ".codex/config.toml", 'approval_policy = "on-request"\n')
    before = local.read_text(), rules.read_text()

    def escalated(command):
        asked = {"sandbox_permissions": "require_escalated", "justification": "May I?"}
        arguments = json.dumps({"cmd": command, "prefix_rule": command.split()[:2], **asked})
        return Call("exec", f"text(await tools.exec_command({arguments}))")

    steps = {"known": "perl -e 1", "new": "git gc"}
    model = Model(bash if name == "claude" else escalated, steps)
    net.https(host, model)
    flags = " -s workspace-write" if name == "codex" else ""
    with Tmux(user, lab, "PS1='shell> ' sh", columns=160, rows=70) as tmux:
        enter(tmux, f"agentrun pair {name}{flags}")
        wait_until_ready(tmux, name)
        enter(tmux, "Do step-known")
        tmux.shows("Finished with known.")
        enter(tmux, "Do step-new")
        tmux.shows("ask again")
        tmux.until(lambda screen: "Finished with new." in screen or press(tmux, "2"))
        tmux.keys("C-u")
        enter(tmux, leave)
        assert "set aside" not in tmux.until(lambda screen: screen.rstrip().endswith("shell>"))

        enter(tmux, f"clear; agentrun pair {name}{flags} 'Do step-new'")
        tmux.until(lambda screen: "Finished with new." in screen and "known" not in screen)
    assert (local.read_text(), rules.read_text()) == before
    if name == "claude":
        assert (user.workspace / "hook-ran").read_text().split() == [str(user.workspace)] * 2
        assert any("Adds well." in json.dumps(prompt.body) for prompt in model.prompts)


def press(tmux, key):
    tmux.keys(key)
    time.sleep(0.5)
