"""Each real agent starts under `pair`, reaches its model, edits a file and resumes."""

import json

import pytest
from paired import KEY, install

from lab.models import Call, Provider, Say

BROKEN = "def add(a, b):\n    return a - b\n"
HABIT = "Always answer in haiku."
PATCH = "*** Begin Patch\n*** Update File: calc.py\n@@\n-    return a - b\n+    return a + b\n"
CHANGE = "    return a - b\n=======\n    return a + b\n"
BLOCK = f"calc.py\n```\n<<<<<<< SEARCH\n{CHANGE}>>>>>>> REPLACE\n```"
DONE = Say("All mended.")


def claude(path):
    edit = Call("Edit", file_path=path, old_string="a - b", new_string="a + b")
    start = ["--permission-mode", "acceptEdits", "-p"]
    return [Call("Read", file_path=path), edit, DONE], start, ["--continue", "-p"]


def codex(path):
    edit = Call("exec", f"text(await tools.apply_patch({json.dumps(PATCH + '*** End Patch')}))")
    return [edit, DONE], ["exec"], ["exec", "resume", "--last"]


def gemini(path):
    edit = Call("write_file", file_path=path, content=BROKEN.replace("-", "+"))
    flags = ["--skip-trust", "--yolo", "-m", "gemini-2.5-pro"]
    return [edit, DONE], [*flags, "-p"], [*flags, "--resume", "latest", "-p"]


def opencode(path):
    edit = Call("edit", filePath=path, oldString="a - b", newString="a + b")
    return [Call("read", filePath=path), edit, DONE], ["run"], ["run", "--continue"]


def aider(path):
    flags = ["--model", "gpt-4o", "--yes-always", "--no-auto-commits", "calc.py"]
    return (
        [Say(f"All mended.\n\n{BLOCK}")],
        [*flags, "-m"],
        [*flags, "--restore-chat-history", "-m"],
    )


ANTHROPIC = "ANTHROPIC_API_KEY", "api.anthropic.com"
OPENAI = "OPENAI_API_KEY", "api.openai.com"
GEMINI = "GEMINI_API_KEY", "generativelanguage.googleapis.com"
AGENTS = [
    (claude, ANTHROPIC, ".claude/CLAUDE.md", HABIT),
    (codex, OPENAI, ".codex/config.toml", f"developer_instructions = '{HABIT}'"),
    (gemini, GEMINI, ".gemini/GEMINI.md", HABIT),
    (opencode, ANTHROPIC, ".config/opencode/AGENTS.md", HABIT),
    (aider, OPENAI, ".aider.conf.yml", f"chat-language: {HABIT}"),
]


@pytest.mark.parametrize(
    ("agent", "vendor", "file", "text"), AGENTS, ids=[row[0].__name__ for row in AGENTS]
)
def test_it_edits_and_resumes(user, net, lab, agent, vendor, file, text):
    name, (variable, host) = agent.__name__, vendor
    install(user, lab, name)
    user.env[variable] = KEY
    user.write(user.home / file, text)
    user.host("git", "init", "-q", status=0)
    path = user.write("calc.py", BROKEN)
    user.write(f".{name}/commands/mine.md", "A command of the project's.")
    script, start, resume = agent(str(path))
    provider = Provider(script)
    server = net.https(host, provider)

    first = user.run("pair", name, *start, "Mend the sum.", status=0, timeout=200)
    assert "All mended." in first.stdout and "a + b" in path.read_text(), first
    assert any(HABIT.lower() in json.dumps(p.body).lower() for p in provider.prompts), first
    assert all(KEY in str(request.headers) for request in server.requests)

    provider.script, provider.prompts = [Say("Welcome back.")], []
    second = user.run("pair", name, *resume, "Where were we?", status=0, timeout=200)
    assert "Welcome back." in second.stdout
    assert any("Mend the sum." in json.dumps(p.body) for p in provider.prompts)
    for run in first, second:
        assert [e["target"] for e in run.events(decision="deny") + run.events("ask")] == []


def test_claude_fetches_a_page(user, net, lab):
    install(user, lab, "claude")
    user.env["ANTHROPIC_API_KEY"] = KEY
    page = net.https("docs.example.test")
    provider = Provider([Call("WebFetch", url=page.url + "/a", prompt="Sum up."), DONE])
    net.https("api.anthropic.com", provider)
    words = ["claude", "-p", "Read it.", "--tools", "WebFetch", "--allowedTools", "WebFetch"]
    r = user.run("pair", "--allow", page.name, *words, status=0, timeout=200)
    assert [request.path for request in page.requests] == ["/a"], provider.prompts[-1].results
    assert any("hello from docs" in json.dumps(p.body) for p in provider.prompts)
    assert r.events(decision="deny") == []


@pytest.mark.parametrize(
    ("words", "vendor"),
    [
        (["opencode", "run"], OPENAI),
        (["opencode", "run"], GEMINI),
        (["aider", "--no-git", "--yes-always", "-m"], ANTHROPIC),
    ],
    ids=["opencode-openai", "opencode-gemini", "aider-anthropic"],
)
def test_another_vendors_key(user, net, lab, words, vendor):
    install(user, lab, words[0])
    user.env[vendor[0]] = KEY
    net.https(vendor[1], Provider([DONE]))
    r = user.run("pair", *words, "Hello.", status=0, timeout=200)
    assert "All mended." in r.stdout, r.stderr
    assert [event["target"] for event in r.events(decision="deny") + r.events("ask")] == []
