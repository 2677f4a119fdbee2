"""The shipped GitHub policies, the pip example, and `policy test` on requests."""

import base64
import json

import pytest

from gateway_agent import TOKEN
from lab.registries import GitHost, PackageIndex


@pytest.mark.parametrize("policy", ["github-read", "github-read-private"])
def test_github_read_clones_and_fetches_but_cannot_push(user, net, lab, policy):
    repos = GitHost(lab)
    (repos.directory / "acme").mkdir()
    repos.add("acme/app", {"README": "hello\n"})
    github = net.https("github.com", repos)
    before = repos.git("acme/app", "rev-parse", "main")
    user.env["GITHUB_TOKEN"] = TOKEN
    flags = "-p", policy, "--set", f"network.ca={lab.ca.file}"
    script = """
        git clone -q https://me:found@github.com/acme/app.git && cd app && git fetch -q || exit 9
        git -c user.name=a -c user.email=a@lab.test commit -q --allow-empty -m More
        cat README; git push -q
    """
    r = user.run(*flags, sh=script, status=1)
    assert r.stdout == "hello\n" and "403" in r.stderr
    assert repos.git("acme/app", "rev-parse", "main") == before
    assert r.events("http", decision="deny")[0]["rule"] == "deny = * /*/*/git-receive-pack"
    basic = "Basic " + base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
    sent = {q.headers["Authorization"] for q in github.requests}
    assert sent == {basic if policy.endswith("private") else None}

    opened = "--set", "service.github.deny=", "--set", "service.github.allow=POST /**"
    user.run(*flags, *opened, sh=script, status=0)
    assert repos.git("acme/app", "rev-parse", "main") != before


def test_the_pip_example_withholds_one_release(user, net, lab):
    lab.need("pip")
    index = PackageIndex()
    for version in "1.0.0", "2.0.0":
        index.add("widget", version, {"widget.py": f"print('{version}')"})
    mirror = net.http("mirror", index, address="127.0.0.1", port=3141)
    policy = user.policy((lab.source / "examples/pip-mirror.ini").read_text())
    script = """
        pip install -q --disable-pip-version-check --target deps widget==2.0.0 && exit 9
        pip install -q --disable-pip-version-check --target deps 'widget<2'
        python3 deps/widget.py
    """
    r = user.run("-p", policy, sh=script, status=0)
    assert r.stdout == "1.0.0\n" and "403" in r.stderr
    assert not any("2.0.0" in q.path for q in mirror.requests)
    assert r.events("http", decision="deny")[0]["rule"] == "deny = * /**/widget-2.0.0*"


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["https://api.github.com/user?a=1#b"], 0, "GET api.github.com:443/user: allowed (allow ="),
        (
            ["delete", "https://api.github.com/a/../b"],
            1,
            "DELETE api.github.com:443/b: not-allowed",
        ),
        (["POST https://github.com/a/b/git-receive-pack"], 1, "denied (deny = "),
        (["https://github.com"], 1, "GET github.com:443/: not-allowed"),
        (["github.com"], 0, "allow github.com:443: service"),
        (["wss://api.github.com/"], 1, "WEBSOCKET"),
        (["https://api.github.com/a/..%2fb"], 1, "malformed"),
        (["GET", "http://api.github.com/"], 1, "claimed"),
        (["POST", "https://other.test/"], 1, "deny other.test:443: not-allowed"),
        (["G3T", "https://github.com/"], 125, "is not a method"),
    ],
)
def test_policy_test_judges_a_request(user, words, status, said):
    r = user.run("policy", "test", "github-read", *words, status=status)
    assert said in r.stdout + r.stderr


def test_policy_test_knows_that_a_credential_needs_tls(user):
    policy = user.policy("[service a]\nhost = a.test\nallow = PUT /x\nsecret = env:UNSET")
    user.run("policy", "test", "-p", policy, "PUT", "https://a.test/x", status=0)
    r = user.run("policy", "test", policy, "PUT", "http://a.test/x", "--json", status=1)
    wanted = {"reason": "cleartext", "service": "a", "method": "PUT", "path": "/x"}
    assert wanted.items() <= json.loads(r.stdout).items()


def test_the_summary_says_what_would_allow_a_request(user, net, lab):
    api = net.https("api.github.com")
    flags = "-p", "github-read", "--set", f"network.ca={lab.ca.file}"
    script = "curl -s -X PUT https://api.github.com/user/starred/a"
    advice = "service.github-api.allow=PUT /user/starred/a"
    assert f"add --set '{advice}'" in user.run(*flags, sh=script).stderr and api.requests == []
    assert user.run(*flags, "--set", advice, sh=script).stdout == "hello from api.github.com\n"
    assert "--set" not in user.run(*flags, sh=script + "/*,/**").stderr


def test_offline_takes_services_away_too(user, net, lab):
    api = net.https("api.github.com")
    flags = "--set", f"network.ca={lab.ca.file}", "-p", "github-read"
    user.run(*flags, "-p", "offline", sh="curl -s https://api.github.com/", status=6)
    assert api.connections == []
    user.run("-p", "offline", *flags, sh="curl -sf https://api.github.com/", status=0)
    r = user.run("--set", "network.services=github", sh="true", status=125)
    assert "can only be emptied" in r.stderr
