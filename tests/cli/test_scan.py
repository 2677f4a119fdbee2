"""scan, on stand-ins. The lab's /proc shows no other process."""

import json

import pytest

IDLE = "print('up', flush=True); import time; time.sleep(60)"


def scan(user, *flags, status):
    lines = user.run("scan", "--json", *flags, status=status).stdout.splitlines()
    return [json.loads(line) for line in lines]


def evidence(finding):
    return [(e["kind"], e["match"]) for e in finding["evidence"]]


def stand_in(user, path, *args, code="", env=None):
    p = user.host_spawn("python3", user.write(path, code + IDLE), *args, env=env or {})
    p.wait_for("up")
    return p


def dial(host, port):
    return f"import socket; s = socket.create_connection(({host!r}, {port}))\n"


def test_nothing_is_found_among_ordinary_programs(user, net):
    net.tcp("plain.test", 443)
    stand_in(user, "editor", "claude", code=dial("plain.test", 443))
    assert user.run("scan", status=0).stdout == "no agents found\n"


@pytest.mark.parametrize(
    ("path", "match"),
    [
        ("bin/aider", "aider"),
        ("node_modules/@anthropic-ai/claude-code/cli.js", "@anthropic-ai/claude-code"),
    ],
)
def test_a_known_agent_on_the_host_is_shadow(user, net, path, match):
    p = stand_in(user, path, "--key", "made-up-1", env={"API_KEY": "made-up-2"})
    [finding] = scan(user, status=1)
    assert (finding["pid"], finding["class"]) == (p.pid, "shadow")
    assert evidence(finding) == [("program", match)]
    assert "made-up" not in json.dumps(finding) + user.run("scan", status=1).stdout
    assert not net.resolver.names


def test_a_framework_is_known_by_its_module(user):
    user.write("crewai/cli.py", IDLE)
    user.host_spawn("python3", "-u", "-m", "crewai.cli").wait_for("up")
    assert evidence(scan(user, status=1)[0]) == [("program", "crewai")]


@pytest.mark.root
def test_an_agent_in_a_run_is_sanctioned(user):
    p = user.spawn("--", "python3", user.write("codex", IDLE))
    p.wait_for("up")
    [finding] = scan(user, status=0)
    assert (finding["class"], finding["run"]) == ("sanctioned", p.run_dir.name)


def test_an_agent_in_some_other_sandbox_is_unknown(user):
    user.host_spawn("unshare", "-Upf", "python3", user.write("codex", IDLE)).wait_for("up")
    assert [f["class"] for f in scan(user, status=0)] == ["unknown"]


def test_another_users_agent_is_left_alone(user, other_user):
    stand_in(other_user, "aider")
    assert scan(user, status=0) == [] and len(scan(other_user, status=1)) == 1


@pytest.mark.parametrize("ipv6", [False, True])
def test_a_connection_to_a_model_api_is_unknown(user, net, ipv6):
    address = net.host("api.openai.com", ipv6=ipv6)
    net.tcp("api.openai.com", 443)
    stand_in(user, "script.py", code=dial(address, 443))
    [finding] = scan(user, status=0)
    assert (finding["class"], evidence(finding)) == ("unknown", [("model-api", "api.openai.com")])
    assert scan(user, "--no-lookup", status=0) == []


def test_a_watchlist_adds_programs_and_hosts(user, net):
    net.tcp("llm.test", 8000)
    stand_in(user, "script.py", code=dial("llm.test", 8000))
    stand_in(user, "helper-bot")
    watchlist = user.write("list", "# ours\nprogram *-bot\n\nhost llm.test:8000\n")
    assert scan(user, status=0) == []
    found = scan(user, "--watchlist", watchlist, status=1)
    assert [evidence(f) for f in found] == [
        [("watched-host", "llm.test:8000")],
        [("program", "*-bot")],
    ]
    r = user.run("scan", "--watchlist", user.write("bad", "\nhost a.test:http\n"), status=125)
    assert "bad:2: expected" in r.stderr
