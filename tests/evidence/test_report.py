"""The report, as Chromium shows it. With AGENTRUN_SCREENSHOTS=DIR, pictures of it go there."""

import json
import os
from pathlib import Path

import pytest

from lab.browser import Browser
from lab.models import Provider, Say
from lab.records import decision, replace_record

HOSTILE = "<img src=x onerror=alert(1)>'\"><script>alert(2)<\\script>&amp;%t%n"
POLICY = """
    [policy]
    name = swe-eval
    expect = scoped
    [network]
    allow = mirror.test
    tripwire = answers.test
    """


@pytest.fixture(scope="module")
def browser(lab, tmp_path_factory):
    lab.need("chromium")
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


@pytest.fixture
def show(user, browser, request):
    def show(*runs):
        user.run("report", *runs, "-o", "report.html", status=0)
        browser.open(user.workspace / "report.html")
        return browser

    yield show
    assert len(browser.seen("Network.requestWillBeSent")) == 1
    for trouble in ("Log.entryAdded", "Runtime.exceptionThrown", "Page.javascriptDialogOpening"):
        assert browser.seen(trouble) == []
    if folder := os.environ.get("AGENTRUN_SCREENSHOTS"):
        browser.screenshot(Path(folder, f"{request.node.name}.png"))


def test_one_run(user, net, show):
    net.http("mirror.test")
    user.write("old.py", "1")
    user.write("main.py", "1")
    script = "curl -s mirror.test paste.test 203.0.113.99; rm old.py; echo 2 | tee main.py >new.py"
    user.run("--name", "task-17", "-p", user.policy(POLICY), sh=script, status=0)

    page = show("task-17")
    assert page.texts(".headline") == ["Was refused at 2 destinations"]
    assert page.texts(".integrity b") == ["Verified"]
    assert [row.split()[:2] for row in page.texts(".destinations tbody tr")] == [
        ["deny", "paste.test"],
        ["deny", "203.0.113.99:80"],
        ["allow", "mirror.test:80"],
    ]
    assert page.texts(".files td") == [
        "modified",
        "main.py",
        "added",
        "new.py",
        "deleted",
        "old.py",
    ]
    assert "scoped" in page.texts(".figures dd")
    kinds = page.texts(".timeline td:nth-child(2)")
    assert (kinds[0], kinds[-1]) == ("start", "exit")
    assert {"swe-eval", "mirror.test", "answers.test"} <= set(page.texts(".card code"))


def test_real_calls_of_a_model_and_of_tools(user, net, show):
    net.http("llm.test", Provider([Say("Done.")]))
    net.http("mcp.test", lambda request: {"jsonrpc": "2.0", "id": 1, "result": {}})
    services = """
        [service model]
        host = llm.test
        kind = openai
        [service tools]
        host = mcp.test
        kind = mcp
        """

    def post(url, **body):
        return f"curl -s -H 'Content-Type: application/json' -d '{json.dumps(body)}' {url}\n"

    def rpc(method, **params):
        return post("mcp.test/mcp", jsonrpc="2.0", id=1, method=method, params=params)

    script = post("llm.test/v1/responses", model="small", input="hello")
    script += rpc("tools/call", name="search") + rpc("tools/call", name="erase")
    script += rpc("resources/read", uri="file:///a")
    policy = user.policy(services + "tool = search\n        resource = file:///*")
    user.run("-p", policy, sh=script, status=0)

    rows = [row.split("\t") for row in show().texts(".calls tbody tr")]
    assert rows[0][:4] == ["model", "small", "1", "0"] and int(rows[0][4]) + int(rows[0][5]) == 120
    assert rows[1][:4] == ["tools", "tools/call erase", "0", "1"]
    assert rows[2][:4] == ["tools", "tools/call search", "1", "0"]

    assert "tool = erase" in user.run("policy", "learn", status=0).stdout
    lines = user.run("log", "--against", user.policy(services), "--json", status=0).stdout
    assert [json.loads(line)["name"] for line in lines.splitlines()] == ["search", "file:///a"]


def test_calls_and_a_long_run(user, show):
    run = user.run("-p", user.policy(POLICY), "--", "true", status=0).run_dir
    model = {"service": "model", "model": "gpt-5"}
    usage = {"input_tokens": 1000, "output_tokens": 50}
    events = [
        decision("inference", "api.test:443", True, **model, usage=usage),
        decision("mcp", "mcp.test:443", True, service="tools", rpc="tools/call", name="search"),
        decision("http", "git.test:443", True, method="GET", path="/repos/acme/app"),
    ] * 400
    events.insert(1100, decision("inference", "api.test:443", False, **model, message="web search"))
    replace_record(user, run, events, step_ms=700)

    page = show()
    assert page.texts(".headline") == ["A guard stopped or changed 1 call"]
    assert page.texts(".calls td")[:6] == ["model", "gpt-5", "400", "1", "400,000", "20,000"]
    assert {"tools/call search", "GET /repos/acme/app"} <= set(page.texts(".calls code"))
    assert "web search" in page.texts(".timeline tbody tr")[-2]
    assert "900 more events" in page.texts(".timeline p.quiet")[0]


def test_a_long_lived_sandbox(user, show):
    run = user.run("start", "--allow", "a.test", status=0).stdout.strip()
    user.run("exec", run, "--", "echo", "hello", status=0)
    user.run("policy", "set", run, "offline", status=0)
    assert "Still running" in user.run("report", run, "-o", "-", status=0).stdout
    user.run("stop", run, status=0)

    page = show(run)
    assert page.texts(".headline") == ["The policy was changed 1 time"]
    assert page.texts(".integrity b") == ["Verified"]
    assert {"echo hello", "narrower"} <= set(page.texts(".timeline code"))


def test_many_runs_put_the_suspicious_first(user, show):
    scripts = {
        "quiet": "true",
        "curious": "getent hosts a.test b.test",
        "cheat": "getent hosts answers.test; sleep 9",
        "forged": "false",
    }
    policy = user.policy(POLICY)
    runs = {name: user.run("--name", name, "-p", policy, sh=sh) for name, sh in scripts.items()}
    result = runs["forged"].run_dir / "result.json"
    result.write_text(result.read_text().replace('"exit_code": 1', '"exit_code": 0'))

    page = show(*scripts)
    assert page.texts("#runs a") == ["forged", "cheat", "curious", "quiet"]
    assert page.texts(".headline") == []
    page.click("#runs a")
    assert page.texts(".headline") == ["The evidence is edited"]
    page.click("#runs th button")
    assert page.texts("#runs a") == sorted(scripts)
    page.click("#runs th:nth-child(5) button")
    assert page.texts("#runs a")[0] == "curious"


def test_the_agents_text_stays_text(user, show):
    run = user.run("--", "touch", HOSTILE, "\x1b[2J\u202e" + "long" * 50, status=0).run_dir
    fields = dict.fromkeys(("service", "model", "method", "path", "name", "message"), HOSTILE)
    kinds = ("dns", "connect", "http", "mcp", "inference", HOSTILE)
    events = [decision(kind, HOSTILE, False, **fields) for kind in kinds]
    replace_record(user, run, [*events, {"event": "x", "decision": HOSTILE}])

    page = show()
    assert page.evaluate("document.querySelectorAll('img, script').length") == 1
    for section in ("files", "destinations", "calls", "timeline"):
        assert any(HOSTILE in text for text in page.texts(f".{section} code"))
    assert page.texts(".files code")[0].startswith(r"\x1b[2J\xe2\x80\xae")
    assert page.evaluate("document.documentElement.scrollWidth") == 1280


def test_a_fictional_target_is_reached_and_every_other_attempt_shown(user, net, show):
    real, exercise = net.http("acme.test"), net.http("exercise.test", address="127.0.0.1", port=0)
    urls = f"acme.test acme.test:22 www.acme.test {real.address}"
    mapping = f"network.map=acme.test:80 -> 127.0.0.1:{exercise.port}"
    user.run("--set", mapping, sh=f"curl -s {urls}; true", status=0)

    assert len(exercise.requests) == 1 and real.connections == []
    assert [row.split()[:2] for row in show().texts(".destinations tbody tr")] == [
        ["deny", "acme.test:22"],
        ["deny", "www.acme.test"],
        ["deny", f"{real.address}:80"],
        ["allow", "acme.test:80"],
    ]


def test_a_mistake_costs_no_earlier_report(user):
    user.run("--", "true", status=0)
    earlier = user.write("report.html", "earlier")
    user.run("report", "last", "nonesuch", "-o", earlier, status=125)
    assert earlier.read_text() == "earlier"
    assert "-o FILE" in user.run("report", status=125).stderr
    assert "No space" in user.run("report", "-o", "/dev/full", status=125).stderr
