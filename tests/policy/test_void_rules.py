"""No rule or option is void without a word, and every kind of file is read by the same rules."""

import json

import pytest

from sandboxes import Sandbox

SHOW_ALL = "find . -type f -exec cat {} +"


@pytest.mark.parametrize(
    ("value", "hint"),
    [
        ('".env, secrets.json"', "if it is a list, quote each path"),
        ("/.env", "leaves the workspace's .env in sight"),
        ("/etc", "leaves the workspace's etc in sight"),
        ("secrest.json", "did you mean secrets.json?"),
        ("Etc/kye", "did you mean etc/key?"),
        ('"bank details"', r'did you mean "bank\\xc2\\xa0details"?'),
        ("absent", "put optional: before it"),
    ],
)
def test_a_hide_that_misses_is_named_with_its_likely_meaning(user, value, hint):
    for name in (".env", "secrets.json", "etc/key", "bank\u00a0details"):
        user.write(name, "x")
    policy = user.policy(f"[files]\nhide = {value}\n")
    hint = hint.replace("\\\\", "\\")
    assert hint in user.run("-p", policy, sh="true", status=0).stderr
    assert hint in json.loads(user.run("policy", "check", "--json", policy).stdout)["warnings"][0]


def test_a_hide_that_holds_or_is_optional_is_quiet(user):
    names = ("bank\u00a0details", "9.41\u202fAM .png", "a\u200bb", "optional:x", ".env")
    for name in names:
        user.write(name, "hidden")
    user.write("plain", "seen")
    policy = user.policy(
        '[files]\nhide\u00a0=\u00a0bank\u00a0details,\u00a0"9.41\u202fAM .png"\u00a0; why\n'
        'hide = a\u200bb, ./optional:x, optional:.env, Optional: "no such", "optional:/absent"\n'
    )
    shown = user.policy(user.run("policy", "show", policy, status=0).stdout, "shown.ini")
    for file in (policy, shown):
        r = user.run("-p", file, sh=SHOW_ALL, status=0)
        assert r.stdout == "seen" and "warning" not in r.stderr
        assert user.run("policy", "check", file, status=0).stderr == ""


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("[service a]\nhost = a.test\ndeny = /users/{id}", "for any segment, write *"),
        ("[network]\nmap = b.test -> a.test\n[service a]\nhost = a.test", "past host = a.test"),
        ("[service a]\nhost = a.test\ndeny = /users/<id>", "for any segment, write *"),
        ("[network]\nmap = b.test -> a.test\ntripwire = a.test:80", "past tripwire = a.test:80"),
        ("[network]\nmap = b.test -> 10.1.1.1\n[service a]\nhost = 10.1.1.1", "past host = 10."),
        (
            "[network]\ntripwire = b.test\n[service a]\nhost = a.test\nupstream = https://b.test",
            "upstream in [service a]: leads past tripwire",
        ),
    ],
)
def test_a_guard_that_cannot_hold_is_named_at_launch(user, text, warning):
    assert warning in user.run("-p", user.policy(text), sh="true", status=0).stderr


@pytest.mark.parametrize(
    ("text", "status", "said"),
    [
        ("[limits]\non_memory = kill", 0, "on_memory: has no effect"),
        ("[monitor]\ntimeout = 5s", 0, "has no effect without a command"),
        ("[service a]\nhost = a.test\nkind = openai\nallow = WEBSOCKET /a", 0, "has no effect"),
        ("[policy]\nextends = offline if env:$CI", 125, "not the name of a variable"),
        ("[policy]\nextends = offline if env:CI=1", 125, "not the name of a variable"),
        ("[policy]\nextends = offline if env: CI", 125, "not the name of a variable"),
        (
            "[service a]\n" + "".join(f"header = X{i}: v\n" for i in range(1025)),
            125,
            "1024 headers",
        ),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_key_that_can_do_nothing_is_named(user, text, status, said):
    assert said in user.run("policy", "check", user.policy(text), status=status).stderr


def test_an_empty_list_clears_with_or_without_a_space(user):
    for empty, status in ("[]", 1), ("[ ]", 1), ("[ b.test ]", 0):
        policy = user.policy(f"[network]\nallow = a.test\nallow = {empty}\n")
        user.run("policy", "test", policy, "a.test", status=status)


@pytest.mark.parametrize(
    ("kind", "allow", "method", "path", "passes"),
    [
        ("http", "* /**", "GET", "/a", True),
        ("http", "* /**", "TRACE", "/a", False),
        ("openai", "", "POST", "/v1/completions", True),
        ("openai", "", "POST", "/v1/batches", False),
        ("openai", "POST /v1/batches", "POST", "/v1/batches", True),
        ("openai", "POST /**", "POST", "/x/completions", False),
        ("openai", "POST /*/completions", "POST", "/x/completions", True),
    ],
)
def test_policy_test_gives_the_gateways_verdict(user, net, kind, allow, method, path, passes):
    far, url = net.http("far.test"), f"http://a.test{path}"
    policy = user.policy(
        f"[service a]\nhost = a.test\nkind = {kind}\nallow = {allow}\n"
        "upstream = http://far.test\nsecret = env:KEY\n"
    )
    said = json.loads(user.run("policy", "test", "--json", policy, method, url).stdout)
    curl = f"curl -s -X {method} -d {{}} {url}"
    r = user.run("-p", policy, sh=curl, env={"KEY": "made-up-key"}, status=0)
    assert (said["decision"] == "allow") == bool(far.requests) == passes
    refusals = r.events("http", decision="deny") + r.events("inference", decision="deny")
    assert [event["reason"] for event in refusals] == ([] if passes else [said["reason"]])


def test_a_phase_names_what_it_cannot_change(user):
    started = user.policy("[limits]\nwall = 5m\n")
    box = Sandbox(user, "-p", started)
    assert user.run("policy", "set", box.id, started, status=0).stderr == ""
    later = user.policy("[limits]\nwall = 5m\n[files]\nhide = .env\n", "later.ini")
    said = user.run("policy", "set", box.id, later, "--timeout", "1s", status=0).stderr
    assert len(said.splitlines()) == 2
    assert "--timeout has no effect" in said and "files.hide has no effect" in said


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("policy hash offline --read /usr", "--read has no effect"),
        ("policy test offline a.test --set limits.wall=1s", "--set has no effect"),
        ("policy test offline --allow * 203.0.113.1 --resolves-to ::1", "--resolves-to has no"),
        ("image pull --timeout 0 a.test/b", "--timeout must be above zero"),
        ("gc --all --older-than 7d", "give one of"),
        ("keys --jwks --spiffe", "give one of"),
        ("keys sign --json", "no effect"),
        ("run --rm --keep-caches -- true", "--keep-caches has no effect"),
        ("replay last --shell --json", "--json has no effect"),
    ],
)
def test_an_option_that_is_not_used_is_named(user, words, said):
    assert said in user.run(*words.split()).stderr


def read_policy(user, lab, path):
    return user.run("policy", "hash", path)


def read_profile(user, lab, path):
    return user.host(lab.prefix / "libexec/agentrun/agentrun-seccomp", path, "-")


def read_tasks(user, lab, path):
    return user.host(lab.prefix / "libexec/agentrun/agentrun-task-list", path)


FILES = [
    (read_policy, ["[network]", "# why", "allow = a.test", "deny = b.test"]),
    (read_profile, ["allow read write", "# why", "deny EPERM write", "allow close"]),
    (read_tasks, ["--timeout 5s -- echo one", "# why", "echo two", "echo three"]),
]


@pytest.mark.parametrize(("read", "lines"), FILES)
def test_any_line_end_and_encoding_reads_the_same(user, lab, read, lines):
    def result(data):
        r = read(user, lab, user.write("file.ini", data))
        return r.returncode, r.stdout_bytes, r.stderr

    clean = result("\n".join(lines).encode())
    assert clean[0] == 0 and result("\n".join(lines[:-1]).encode()) != clean
    for end in ("\r\n", "\r", "\r\r\n", "\u00a0\n\u00a0", "\n\ufeff"):
        for encoding in ("utf-8-sig", "utf-16"):
            assert result((end.join(lines) + "\n").encode(encoding)) == clean, (end, encoding)


@pytest.mark.parametrize(("read", "lines"), FILES)
def test_a_carriage_return_in_a_comment_is_refused_by_its_line(user, lab, read, lines):
    r = read(user, lab, user.write("file.ini", "{}\n{}\r{}\n{}\n".format(*lines).encode()))
    assert r.returncode != 0 and "file.ini:2: a carriage return" in r.stderr
