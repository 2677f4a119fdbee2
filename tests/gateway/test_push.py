"""`push` and `repository`, with the real git on both sides."""

import base64
import gzip
import json

import pytest

from gateway_agent import TOKEN
from github_host import GitHub

ZERO, ONE = "0" * 40, "1" * 40


@pytest.fixture
def github(user, net, lab):
    return GitHub(user, net, lab)


def packet(text):
    return f"{len(text) + 4:04x}{text}"


def command(ref, capabilities=""):
    return packet(f"{ZERO} {ONE} {ref}" + (f"\0{capabilities}" if capabilities else ""))


def test_a_named_branch_is_pushed_over_https_and_main_is_not(github, user):
    script = "git commit -q --allow-empty -m More; git push origin HEAD:agent/fix && git push"
    r = github.run(sh=f"env; cat .git/config; {script}", status=1)
    assert "! [remote rejected] main -> main (agentrun: the policy does not allow this)" in r.stderr
    assert "remote: [service github] push = refs/heads/agent/*" in r.stderr
    assert github.refs() == {"refs/heads/main": "Begin", "refs/heads/agent/fix": "More"}
    [push] = github.pushes()
    basic = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
    assert push.headers["Authorization"] == f"Basic {basic}" and TOKEN not in r.stdout
    judged = [(e["decision"], e["refs"]) for e in r.events("http") if "refs" in e]
    assert judged == [("allow", ["refs/heads/agent/fix"]), ("deny", ["refs/heads/main"])]


@pytest.mark.parametrize(
    ("words", "item", "after"),
    [
        ("HEAD:agent/new HEAD:two", "two", {"heads/agent/new", "heads/agent/old", "heads/two"}),
        ("HEAD:refs/tags/agent/v1", "refs/tags/agent/*", {"heads/agent/old", "tags/agent/v1"}),
        (":agent/old", "delete:agent/*", set()),
        ("-o ci.skip HEAD:agent/new", "option:ci.*", {"heads/agent/new", "heads/agent/old"}),
    ],
)
def test_what_needs_an_item_of_its_own(github, words, item, after):
    github.repos.git("acme/app", "branch", "agent/old", "main")
    before = github.refs()
    assert "[remote rejected]" in github.run(sh=f"git push origin {words}", status=1).stderr
    assert github.pushes() == [] and github.refs() == before
    github.run(f"--set=service.github.push={item}", sh=f"git push origin {words}", status=0)
    assert {ref.removeprefix("refs/") for ref in github.refs()} == after | {"heads/main"}


@pytest.mark.slow
@pytest.mark.parametrize("version", [(), ("--set=service.github.prefer=h2",)], ids=["1.1", "2"])
def test_a_large_push_streams_and_its_refusal_is_still_shown(github, version):
    """Past 1 MiB, git first sends an empty push, and then the real one in chunks."""
    script = """
        head -c 5000000 /dev/urandom >big; git add big; git -c core.compression=0 commit -qm Big
        git config pack.compression 0; export GIT_TRACE_CURL=/tmp/trace GIT_TRACE_CURL_NO_DATA=1
        git push origin main || git push origin HEAD:agent/big; cat /tmp/trace
    """
    r = github.run(*version, sh=script, status=0)
    assert ("HTTP/2 200" in r.stdout) == bool(version)
    assert "! [remote rejected] main -> main (agentrun" in r.stderr and "fatal" not in r.stderr
    assert github.refs() == {"refs/heads/main": "Begin", "refs/heads/agent/big": "Big"}
    [push] = [push for push in github.pushes() if push.body != b"0000"]
    assert push.headers["Transfer-Encoding"] == "chunked" and len(push.body) > 5000000


def test_a_client_that_leaves_in_the_middle_of_a_refused_push(github):
    """The refusal waits for the rest of the body, but its event does not."""
    start = command("refs/heads/main", "report-status") + "0000PACK"
    client = f"""
        import http.client
        for _ in range(2):
            server = http.client.HTTPSConnection("github.com")
            server.putrequest("POST", "/acme/app/git-receive-pack")
            server.putheader("Content-Length", 1 << 40)
            server.endheaders({start.encode()!r} + bytes(20 << 20))
            server.close()
    """
    denials = github.run(py=client, status=0).events("http", decision="deny")
    assert sum(denial.get("count", 1) for denial in denials) == 2 and github.pushes() == []


def test_only_the_workspaces_own_repository(github, user):
    other = "git push https://github.com/acme/other HEAD:refs/heads/agent/x"
    assert "allows changes only to acme/app" in github.run(sh=other, status=128).stderr
    user.host("git", "remote", "set-url", "origin", "https://elsewhere.test/acme/other", status=0)
    r = github.run(sh=other, status=128)
    assert "warning: the workspace has no remote on the host of [service github]" in r.stderr
    assert github.pushes() == []
    github.run("--set=service.github.repository=acme/other", sh=other, status=0)
    assert "refs/heads/agent/x" in github.refs("acme/other")


@pytest.mark.slow
def test_bodies_that_git_would_not_send(github, user):
    good, main = command("refs/heads/agent/x", "report-status"), command("refs/heads/main")
    many = "".join(command(f"refs/heads/agent/{n}") for n in range(12000))
    refused = [
        main + "0000",
        good + "0000" + main + "0000",
        "0000" + main + "0000",
        good + packet(f"{ZERO} {ONE} refs/heads/agent/y\0push-options") + "0000",
        command("refs/heads/agent/../main") + "0000",
        command("refs/heads/agent/x\nrefs/heads/main") + "0000",
        packet("push-cert\0report-status") + main + "0000",
        good + many + main + "0000",
        good + "0001" + main + "0000",
        good,
    ]
    lines = []
    for n, body in enumerate([*refused, good + "0000"]):
        user.write(f"{n}", body)
        user.write(f"{n}.gz", gzip.compress(body.encode()))
        lines += [f"post @{n}", f"post @{n}.gz -H 'Content-Encoding: gzip'"]
    lines += [f"post @{len(refused)} -H 'Content-Encoding: br'", f"url=other; post @{len(refused)}"]
    post = """url=app; post() {
        curl -so /dev/null -w '%{http_code} ' --data-binary "$@" \\
            -H 'Content-Type: application/x-git-receive-pack-request' \\
            https://github.com/acme/$url.git/git-receive-pack; }
    """
    r = github.run(sh=post + "\n".join(lines), status=0)
    assert r.stdout.split() == ["403"] * 2 * len(refused) + ["200", "200", "415", "403"]
    assert [push.body for push in github.pushes()] == [(good + "0000").encode()] * 2


@pytest.mark.slow
def test_a_recorded_push_replays_with_its_refusal(github, user):
    user.env |= {f"GIT_{who}_DATE": "2020-01-01T00:00Z" for who in ("AUTHOR", "COMMITTER")}
    script = "git push -q origin HEAD:agent/x && git push --porcelain origin HEAD:release"
    github.run("--record", sh=script, status=1)
    user.run("export", "last", "../b", status=0)
    assert "[remote rejected]" in user.run("replay", "../b", status=0).stdout
    assert len(github.pushes()) == 1


@pytest.mark.parametrize(
    "url",
    [
        "https://me@GitHub.com/acme/app/",
        "ssh://git@github.com:22/acme/app.git",
        "ssh://git@ssh.github.com:443/acme/app.git",
    ],
)
def test_the_remote_is_found_however_it_is_spelled(user, url):
    user.host("git", "init", "-q", status=0)
    user.host("git", "remote", "add", "origin", "https://github.com.evil.test/a/b", status=0)
    user.host("git", "remote", "add", "mine", url, status=0)
    shown = user.run("policy", "show", "github-push", status=0).stdout
    assert shown.count("repository = acme/app\n") == 2


def test_the_keys_count_in_the_hash_and_the_comparison(user):
    def policy(name, **changes):
        keys = {"repository": "acme/app", "push": "agent/*", "graphql": "query"} | changes
        lines = [f"{key} = {value}" for key, value in keys.items()]
        return user.policy("\n".join(["[service g]", "host = g.test", "allow = /**", *lines]), name)

    base = policy("base.ini")
    for key, value, relation in [
        ("push", "refs/heads/agent/*", "same"),
        ("push", "agent/one", "narrower"),
        ("push", "agent/*, delete:agent/*", "wider"),
        ("push", "", "wider"),
        ("graphql", "query, createIssue", "wider"),
        ("repository", "", "wider"),
        ("repository", "acme/other", "both"),
    ]:
        other = policy("other.ini", **{key: value})
        diff = user.run("policy", "diff", "--json", base, other)
        assert json.loads(diff.stdout)["relation"] == relation
        hashes = {user.run("policy", "hash", path, status=0).stdout for path in (base, other)}
        assert (len(hashes) == 1) == (relation == "same")
    for key, value in ("push", "a b"), ("push", ":a"), ("repository", "https://g.test/a/b"):
        bad = policy("bad.ini", **{key: value})
        assert f"{key}: " in user.run("-p", bad, sh="true", status=125).stderr


def test_going_back_to_reading_is_narrower(user):
    diff = user.run("policy", "diff", "--json", "github-push", "github-read-private")
    assert json.loads(diff.stdout)["relation"] == "narrower"
