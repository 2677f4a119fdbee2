"""The real agents' own sign-ins, against the lab's stand-in for each vendor's server."""

import re
import urllib.request

import pytest
from paired import KEY, install

from lab.models import Provider, Say
from lab.sign_in import ACCOUNT, SignInServer


def check_session(user, accounts, model, *words):
    """The first token is about to expire, so the session gets a renewed one."""
    accounts.life = 3600
    r = user.run("pair", *words, "Say hello.", status=0, timeout=200)
    assert "Hello there." in r.stdout and r.events(decision="deny") == []
    first, renewed = accounts.tokens
    calls = [
        request
        for request in model.requests
        if re.search("/messages|/responses|:streamGenerateContent", request.path)
    ]
    assert {request.headers["Authorization"] for request in calls} == {f"Bearer {renewed}"}
    found = user.host(
        "grep", "-rlF", "-e", first, "-e", renewed, "-e", "made-up-refresh", user.home, user.state
    )
    (stored,) = found.stdout.split()
    assert stored.startswith(f"{user.state}/logins/{words[0]}.")
    assert r.events("inference")[-1]["usage"]["total_tokens"] == 120 and r.events("ask") == []
    return calls


def test_claude(user, net, lab):
    install(user, lab, "claude")
    user.env |= {"NODE_EXTRA_CA_CERTS": str(lab.ca.file), "BROWSER": "true"}
    accounts = SignInServer(life=400)
    net.https("platform.claude.com", accounts)
    model = net.https("api.anthropic.com", Provider([Say("Hello there.")]))
    login = user.spawn("login", "claude", tty=True, timeout=120)
    login.wait_for("Paste code")
    login.send(b"code#state\r")
    login.wait(status=0)
    check_session(user, accounts, model, "claude", "-p")


def test_codex(user, net, lab):
    install(user, lab, "codex")
    user.host("git", "init", "-q", status=0)
    accounts = SignInServer(life=400)
    net.https("auth.openai.com", accounts)
    model = net.https("chatgpt.com", Provider([Say("Hello there.")]))
    user.run("login", "codex", "--", "--device-auth", status=0, timeout=120)
    calls = check_session(user, accounts, model, "codex", "exec")
    assert calls[0].headers["ChatGPT-Account-Id"] == ACCOUNT


def test_gemini(user, net, lab):
    install(user, lab, "gemini")
    user.env["NODE_EXTRA_CA_CERTS"] = str(lab.ca.file)
    accounts = SignInServer(life=400)
    net.https("oauth2.googleapis.com", accounts)
    profile = net.https("www.googleapis.com", lambda request: {"email": "me@lab.test"})
    model = net.https("cloudcode-pa.googleapis.com", Provider([Say("Hello there.")]))
    login = user.spawn("login", "gemini", tty=True, timeout=120)
    login.wait_for("Enter the authorization code", timeout=100)
    login.send(b"code\r")
    login.wait(status=0)
    words = ["gemini", "--skip-trust", "-m", "gemini-2.5-pro", "-p"]
    calls = check_session(user, accounts, model, *words)
    assert calls[0].json["project"] == "lab-project"
    assert profile.requests[-1].headers["Authorization"] == f"Bearer {accounts.tokens[-1]}"


def test_opencode_with_chatgpt(user, net, lab):
    install(user, lab, "opencode")
    user.env["NODE_EXTRA_CA_CERTS"] = str(lab.ca.file)
    accounts = SignInServer(life=400)
    net.https("auth.openai.com", accounts)
    model = net.https("chatgpt.com", Provider([Say("Hello there.")]))
    choice = ["-p", "openai", "-m", "ChatGPT Pro/Plus (headless)"]
    user.run("login", "opencode", "--", *choice, status=0, timeout=120)
    calls = check_session(user, accounts, model, "opencode", "run")
    assert calls[0].headers["ChatGPT-Account-Id"] == ACCOUNT


def check_key(user, model, *words):
    r = user.run("pair", *words, "Say hello.", status=0, timeout=200)
    assert "Hello there." in r.stdout and r.events(decision="deny") + r.events("ask") == []
    assert KEY in str(model.requests[-1].headers)
    (stored,) = user.host("grep", "-rlF", KEY, user.home, user.state).stdout.split()
    assert stored.startswith(f"{user.state}/logins/")
    return r


@pytest.mark.parametrize(
    ("vendor", "host"), [("anthropic", "api.anthropic.com"), ("openrouter", "openrouter.ai")]
)
def test_opencode_with_a_key(user, net, lab, vendor, host):
    install(user, lab, "opencode")
    model = net.https(host, Provider([Say("Hello there.")]))
    login = user.spawn("login", "opencode", "--", "-p", vendor, tty=True, timeout=120)
    login.wait_for("key", timeout=100)
    login.send(f"{KEY}\r".encode())
    login.wait(status=0)
    check_key(user, model, "opencode", "run")


def test_aider(user, net, lab):
    install(user, lab, "aider")
    user.env |= {"REQUESTS_CA_BUNDLE": str(lab.ca.file), "BROWSER": "true"}
    provider = Provider([Say("Hello there.")])
    answers = {
        "/api/v1/auth/keys": {"key": KEY},
        "/api/v1/auth/key": {"data": {"is_free_tier": False}},
    }
    model = net.https("openrouter.ai", lambda q: answers.get(q.path) or provider(q))
    login = user.spawn("login", "aider", tty=True, timeout=200)
    login.wait_for("Login to OpenRouter", timeout=100)
    login.send(b"y\r")
    login.wait_for("Waiting up to")
    callback = re.search(r"callback_url=([^&]+)", login.stdout)[1]
    urllib.request.urlopen(f"{callback}?code=code", timeout=30).close()
    login.wait(status=0)
    r = check_key(user, model, "aider", "--no-git", "--yes-always", "-m")
    assert "claude-sonnet" in r.stdout  # its choice for a paid key
