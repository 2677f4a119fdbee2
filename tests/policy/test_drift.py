"""policy diff, the card, log --against and policy learn."""

import json
from datetime import date, timedelta

import pytest

from lab.records import decision, replace_record

EVAL = "[network]\nallow = mirror.test\n"
PRODUCTION = "[network]\nallow = mirror.test, *.cdn.test\n"


def exception(days=30, second="allow = *.cdn.test"):
    return f"""
        [exception cdn]
        first = default
        second = {second}
        reason = assets; ticket #12
        expires = {date.today() + timedelta(days)} ; review it then
        """


@pytest.fixture
def pair(user):
    return user.policy(EVAL, "eval.ini"), user.policy(PRODUCTION, "production.ini")


def test_diff_compares_meaning(user, pair):
    respelt = user.policy("[network]\nallow = MIRROR.test:443, mirror.test:80", "respelt.ini")
    assert user.run("policy", "diff", pair[0], respelt, status=0).stdout.startswith("same")

    answer = json.loads(user.run("policy", "diff", *pair, "--json", status=1).stdout)
    assert (answer["relation"], answer["ok"]) == ("wider", False)
    [difference] = answer["differences"]
    user.run("policy", "test", pair[0], difference["witness"], status=1)
    user.run("policy", "test", pair[1], difference["witness"], status=0)

    assert user.run("policy", "diff", *pair[::-1], status=1).stdout.startswith("narrower")
    user.run("policy", "diff", *pair[::-1], "--narrower-ok", status=0)
    user.run("policy", "diff", *pair, "--narrower-ok", status=1)
    user.run("policy", "diff", pair[0], "missing.ini", status=125)


def test_an_exception_holds_for_its_difference_until_its_date(user, pair):
    def diff(text, status):
        return user.run("policy", "diff", *pair, "--exceptions", user.policy(text), status=status)

    assert "ticket #12" in diff(exception(), 0).stdout
    assert "expired on" in diff(exception(days=-2), 1).stdout
    assert "matches no difference" in diff(exception(second="allow = *"), 1).stderr
    assert 'needs "reason' in diff(exception().replace("reason", "; reason"), 125).stderr
    assert ":2: " in diff("[exception]\nexpires = 2999-02-30", 125).stderr
    pair[1].write_text(PRODUCTION + "allow = other.test\n")
    assert "1 of 2 accepted" in diff(exception(), 1).stdout


def test_the_card_shows_reach_and_nothing_of_the_host(user):
    policy = user.policy("""
        [policy]
        name = a|b`c
        [files]
        read = /srv/private-folder
        [env]
        set = TOKEN=made-up-value
        [network]
        allow = mirror.test
        [service tools]
        host = mcp.test
        kind = mcp
        tool = search
        secret = cmd:vault read made-up-source
        """)
    card = user.run("policy", "show", policy, "--markdown", status=0).stdout
    digest = user.run("policy", "hash", policy, status=0).stdout.strip()
    for row in (f"`{digest}`", "| allow | `mirror.test` |", "| tool | `search` |", r"`` a\|b`c ``"):
        assert row in card
    assert "attached outside" in card and "on_violation" not in card and "expect" not in card
    assert "made-up" not in card and "private-folder" not in card and str(user.home) not in card


@pytest.mark.parametrize("kernel", ["shared", "gvisor"])
def test_the_card_names_the_policys_kernel_and_no_other(user, kernel):
    policy = user.policy(f"[sandbox]\nkernel = {kernel}\n")
    card = user.run("policy", "show", policy, "--markdown", status=0).stdout
    assert [row for row in card.splitlines() if "kernel" in row] == [f"| kernel | `{kernel}` |"]


def test_the_card_can_keep_to_the_ways_out(user):
    show = ["policy", "show", user.policy("[network]\nallow = a.test\n[limits]\nwall = 9m\n")]
    whole = user.run(*show, "--markdown", status=0).stdout
    egress = user.run(*show, "--markdown", "--egress", status=0).stdout
    assert whole.startswith(egress) and "`a.test`" in egress and "egress hash" in egress
    assert "`9m`" in whole and "`9m`" not in egress and "seccomp" not in egress
    assert "needs --markdown" in user.run(*show, "--egress", status=125).stderr


def against(user, text):
    r = user.run("log", "--against", user.policy(text, "other.ini"), "--json", status=0)
    return [json.loads(line) for line in r.stdout.splitlines()]


def test_against_names_what_another_policy_would_refuse(user, net):
    net.http("a.test")
    b = net.http("b.test")
    user.run("--allow", "a.test,b.test", sh="curl -s a.test b.test c.test", status=6)
    asked = len(net.resolver.queries)

    def refused(text):
        return [(e["event"], e["target"], e["decision"]) for e in against(user, text)]

    assert refused("[network]\nallow = *.test") == []
    assert refused("[network]\nallow = a.test") == [
        ("dns", "b.test", "deny"),
        ("connect", "b.test:80", "deny"),
    ]
    assert refused(f"[network]\nallow = *\ndeny = {b.address}") == [("close", "b.test:80", "deny")]
    assert refused("[network]\nallow = *\n[service b]\nhost = b.test") == [
        ("connect", "b.test:80", "unknown")
    ]
    assert "refused 4 of the 4" in user.run("log", "--against", "offline", status=0).stderr
    assert len(net.resolver.queries) == asked


def test_what_is_learned_lets_the_run_through_and_no_more(user, net):
    origin, database = net.http("new.test"), net.http("db.test", port=5432)
    base = user.policy("[network]\nallow = db.test\ndeny = admin.test")
    needed = "curl -fs new.test && curl -fs db.test:5432"
    tried = "curl -s new.test db.test:5432 admin.test 10.99.0.7; getent hosts '*.evil.test'; true"
    user.run("-p", base, sh=tried, status=0)

    asked = len(net.resolver.queries)
    learned = user.run("policy", "learn", "last", status=0).stdout
    answer = json.loads(user.run("policy", "learn", "--json", status=0).stdout)
    assert len(net.resolver.queries) == asked and origin.connections == []
    assert [a["value"] for a in answer["additions"]] == ["db.test:5432", "new.test"]
    assert {"admin.test", "10.99.0.7:80"} <= {s["target"] for s in answer["skipped"]}

    user.run("-p", base, "-p", user.policy(learned, "learned.ini"), sh=needed, status=0)
    assert len(origin.requests) == len(database.requests) == 1
    assert "nothing to add" in user.run("policy", "learn", status=0).stdout


def test_learn_and_against_cover_a_services_requests(user, net):
    origin = net.http("api.test")
    service = "[service api]\nhost = api.test\n"
    base = user.policy(service + "allow = GET /docs/**\ndeny = /admin/**")
    needed = "curl -fs api.test/docs/a && curl -fs -d x 'api.test/issues?draft=1'"
    hostile = f"api.test/admin/x 'api.test/**' 'api.test/a,/b' api.test/{'x' * 3000}"
    user.run("-p", base, sh=f"{needed}; curl -s {hostile}", status=0)

    learned = user.run("policy", "learn", status=0).stdout
    rules = [line for line in learned.splitlines() if line and not line.startswith(";")]
    assert rules == ["[service api]", "allow = POST /issues  ; 1 attempt"]
    user.run("-p", base, "-p", user.policy(learned, "learned.ini"), sh=needed, status=0)
    assert origin.requests[-1].method == "POST"

    [refused] = against(user, service + "allow = GET /**")
    assert (refused["method"], refused["path"], refused["decision"]) == ("POST", "/issues", "deny")

    user.run("-p", base, sh=f"curl -fs api.test/docs/{'x' * 3000}/secret", status=0)
    [doubt] = against(user, service + "allow = GET /**\ndeny = /**/secret")
    assert doubt["decision"] == "unknown"


def test_learn_and_against_cover_tools_and_models(user):
    tools = "[service tools]\nhost = mcp.test\nkind = mcp\n"
    model = "[service model]\nhost = llm.test\nkind = openai\n"
    policy = user.policy(f"{tools}tool = read path=/docs/**\n{model}models = small-*, mid")
    run = user.run("-p", policy, "--", "true", status=0).run_dir

    def call(allowed, name, **arguments):
        fields = {"service": "tools", "method": "POST", "path": "/mcp", "rpc": "tools/call"}
        return decision("mcp", "mcp.test:443", allowed, **fields, name=name, arguments=arguments)

    def infer(allowed, name):
        fields = {"service": "model", "method": "POST", "path": "/v1/responses", "model": name}
        return decision("inference", "llm.test:443", allowed, **fields, usage={"total_tokens": 60})

    allowed = [call(True, "read", path=path) for path in ("/docs/a", "/docs/b/c")]
    allowed += [infer(True, name) for name in ("mid", "small-1", "small-2", "small-3")]
    denied = [call(False, "read", path="/src/a"), call(False, "search", q="a"), call(False, "*")]
    replace_record(user, run, [*allowed, *denied, infer(False, "large"), infer(False, "*")])

    additions = json.loads(user.run("policy", "learn", "--json", status=0).stdout)["additions"]
    assert [a["value"] for a in additions] == ["large", "read path=/src/a", "search"]
    tighter = f"{tools}tool = read path=/docs/*\n{model}models = small-*\ntokens = 100"
    refused = [(e["seq"], e["reason"]) for e in against(user, tighter)]
    assert refused == [(3, "arguments"), (4, "model"), (7, "tokens")]
