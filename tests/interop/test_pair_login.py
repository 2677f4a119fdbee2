"""The real agents' own sign-ins, against the lab's stand-in for each vendor's server."""

from paired import install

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
        if "/messages" in request.path or "/responses" in request.path
    ]
    assert {request.headers["Authorization"] for request in calls} == {f"Bearer {renewed}"}
    found = user.host(
        "grep", "-rlF", "-e", first, "-e", renewed, "-e", "made-up-refresh", user.home, user.state
    )
    assert found.stdout.split() == [f"{user.state}/logins/{words[0]}.json"]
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
