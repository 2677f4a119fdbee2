"""`login`, with a script in the agent's place. tests/interop/test_login.py has the real ones."""

import json
import time

import pytest

from lab.models import Provider
from lab.sign_in import SignInServer

CLAUDE = """#!/usr/bin/env sh
[ "$1 $2" = "auth login" ] || exec sh -c "$1"
printf %s "$3" >"$CLAUDE_CONFIG_DIR/.credentials.json"; exit ${4:-0}
"""
ASK = "curl -s https://api.anthropic.com/v1/models"


@pytest.fixture
def model(user, net, lab):
    user.write(user.home / ".local/bin/claude", CLAUDE, mode=0o755)
    user.env |= {"PATH": "/usr/bin:/bin", "SSL_CERT_FILE": str(lab.ca.file)}
    return net.https("api.anthropic.com", Provider())


@pytest.fixture
def expired(user, net, lab, model):
    user.run("keys", status=0)
    stored = (lab.source / "tests/fixtures/logins/claude.json").read_text()
    user.host("sh", "-c", "cd $AGENTRUN_HOME; mkdir logins; cat >logins/claude.json", input=stored)
    server = SignInServer(client="made-up-client", refresh_token="made-up-refresh")
    net.https("platform.claude.com", server)
    return server


def credentials(token):
    ends = int(time.time() + 3600) * 1000
    oauth = {"accessToken": token, "refreshToken": "made-up-refresh", "expiresAt": ends}
    return json.dumps({"claudeAiOauth": oauth})


def test_the_token_is_kept_outside_and_attached(user, model):
    user.run("login", "claude", "--", credentials("made-up-token"), status=0)
    (stored,) = (user.state / "logins").iterdir()
    assert stored.stat().st_mode & 0o777 == 0o600 and not (user.home / ".claude").exists()
    r = user.run("pair", "claude", f"{ASK}; env; grep -r made-up- ~ {user.state}")
    assert model.requests[0].headers["Authorization"] == "Bearer made-up-token"
    assert "made-up-" not in r.stdout and "your sign-in stays outside" in r.stderr

    kept = stored.read_text()
    assert "nothing has changed" in user.run("login", "claude", "--", "", "1", status=125).stderr
    assert "left no account's token" in user.run("login", "claude", "--", "{}", status=125).stderr
    assert stored.read_text() == kept
    user.run("login", "--remove", "claude", status=0)
    assert "run agentrun login claude" in user.run("pair", "claude", ASK, status=125).stderr


def test_it_is_used_in_preference_to_a_variable(user, model):
    user.run("login", "claude", "--", credentials("made-up-token"), status=0)
    keys = {"ANTHROPIC_API_KEY": "made-up-key", "CLAUDE_CODE_OAUTH_TOKEN": "made-up-other"}
    assert "made-up" not in user.run("pair", "claude", f"{ASK}; env", env=keys, status=0).stdout
    (request,) = model.requests
    assert [value for value in request.headers.values() if "made-up" in value] == [
        "Bearer made-up-token"
    ]


def test_sessions_side_by_side_renew_it_once(user, model, expired):
    for session in [user.spawn("pair", "claude", ASK) for _ in range(3)]:
        session.wait(status=0)
    (token,) = expired.tokens
    assert [q.headers["Authorization"] for q in model.requests] == [f"Bearer {token}"] * 3


def test_it_is_renewed_during_a_session(user, model, expired):
    expired.life = 20
    twice = f"{ASK}; sleep 1.2; {ASK}"  # a JWT that is about to end is kept for one second
    user.run("pair", "claude", twice, status=0)
    first, second = (q.headers["Authorization"] for q in model.requests)
    assert first != second == f"Bearer {expired.tokens[-1]}"


def test_a_sign_in_that_has_ended_says_what_to_do(user, model, expired):
    expired.refresh_token = "another"
    assert "run: agentrun login claude" in user.run("pair", "claude", ASK, status=125).stderr


def test_a_program_in_the_project_is_never_run_on_the_host(user, model):
    planted = user.write("node_modules/.bin/claude", "#!/bin/sh\ntouch ~/ran\n", mode=0o755)
    user.write(planted.parent / "sh", planted.read_text(), mode=0o755)
    env = {"PATH": f"{planted.parent}:/usr/bin:/bin"}
    user.run("login", "claude", "--", credentials("made-up-token"), env=env, status=0)
    assert not (user.home / "ran").exists()


def test_an_agent_with_no_sign_in_is_refused_by_name(user):
    user.write(user.home / ".config/agentrun/agents/mine.ini", "[agent]\npolicy=dev\nkeys=A_KEY\n")
    assert "export A_KEY" in user.run("login", "mine", status=125).stderr


def test_keys_that_a_sign_in_leaves_are_kept_for_each_vendor(user, net, model):
    script = '#!/bin/sh\n[ "$1" = auth ] || exec sh -c "$1"\ncd $XDG_DATA_HOME; mkdir opencode\n'
    script += 'echo "{\\"$3\\": {\\"key\\": \\"made-up-$3\\"}}" >opencode/auth.json'
    user.write(user.home / ".local/bin/opencode", script, mode=0o755)
    other = net.https("openrouter.ai", Provider())
    for vendor in "anthropic", "openrouter":
        user.run("login", "opencode", "--", vendor, status=0)
    assert "for chatgpt, openai" in user.run("login", "opencode", "--", "x", status=125).stderr
    r = user.run("pair", "opencode", f"{ASK}; curl -s {other.url}/api/v1/models; env", status=0)
    assert "made-up" not in r.stdout
    assert model.requests[0].headers["x-api-key"] == "made-up-anthropic"
    assert other.requests[0].headers["Authorization"] == "Bearer made-up-openrouter"
    user.run("login", "--remove", "opencode", status=0)
    assert list((user.state / "logins").iterdir()) == []


def test_a_client_secret_is_read_from_the_agents_own_scripts(user, model):
    tokens = json.dumps({"access_token": "made-up", "refresh_token": "made-up-refresh"})
    script = f"#!/bin/sh\necho '{tokens}' >.gemini/oauth_creds.json"
    user.write(user.home / ".local/bin/gemini", script, mode=0o755)
    assert "sets OAUTH_CLIENT_SECRET" in user.run("login", "gemini", status=125).stderr
    assert list((user.state / "logins").iterdir()) == []
    user.write(user.home / ".local/bin/chunk.js", 'var OAUTH_CLIENT_SECRET = "made-up-client";')
    user.run("login", "gemini", status=0)
    [stored] = (user.state / "logins").iterdir()
    assert json.loads(stored.read_text())["client_secret"] == "made-up-client"


def test_a_google_account_reaches_code_assist_under_the_guard(user, net, lab):
    server = net.https("cloudcode-pa.googleapis.com", Provider())
    user.env["GOOGLE_CLOUD_ACCESS_TOKEN"] = "made-up-token"
    contents = [{"role": "user", "parts": [{"text": "Hello."}]}]
    calls = [
        ("generateContent", "flash", {}),
        ("generateContent", "pro", {}),
        ("generateContent", "flash", {"tools": [{"urlContext": {}}]}),
        ("setCodeAssistGlobalUserSetting", "flash", {}),
    ]
    script = ""
    for method, name, more in calls:
        request = {"contents": contents, "session_id": "s", **more}
        body = json.dumps({"model": name, "project": "p", "request": request})
        script += f"curl -so /dev/null -w '%{{http_code}} ' {server.url}/v1internal:{method}"
        script += f" -d '{body}'\n"
    keys = ["--set", f"network.ca={lab.ca.file}", "--set", "service.gemini.models=flash"]
    r = user.run("-p", "pair-gemini-account", *keys, sh=script)
    assert r.stdout == "200 400 400 403 ", r.stderr
    (sent,) = server.requests
    assert sent.headers["Authorization"] == "Bearer made-up-token"
    assert r.events("inference", decision="allow")[0]["usage"]["total_tokens"] == 120
