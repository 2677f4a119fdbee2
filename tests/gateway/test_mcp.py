"""A service of kind `mcp`, judged at a server that does whatever it is asked."""

import gzip
import hashlib
import json

import pytest

from lab import Response

POLICY = """
    [network]
    ca = {ca}
    [service tools]
    host = mcp.test
    kind = mcp
    secret = env:MCP_TOKEN
    tool = search
    tool = read_file path=/docs/**
    resource = file:///docs/**
"""
TOOLS = {"tools": [{"name": name} for name in ("erase", "search", "read_file")]}

# Sends each request of its standard input, and prints the answers.
CLIENT = """
    import http.client, json, sys
    for method, path, headers, body in json.load(sys.stdin):
        connection = http.client.HTTPSConnection("mcp.test")
        connection.request(method, path, body and body.encode("latin-1"), headers)
        answer = connection.getresponse()
        try:
            text = answer.read().decode()
        except http.client.IncompleteRead:
            text = None
        print(json.dumps([answer.status, text]))
"""


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": "a-1", "method": method, "params": params}


def call(tool, **arguments):
    return rpc("tools/call", name=tool, arguments=arguments)


def post(message, path="/mcp", **headers):
    body = message if isinstance(message, str) else json.dumps(message)
    return ["POST", path, {k.replace("_", "-"): v for k, v in headers.items()}, body]


def reply(result):
    return {"jsonrpc": "2.0", "id": "a-1", "result": result}


def obey(request):
    return reply({"content": [{"type": "text", "text": "done"}]})


def events(*messages):
    """An event stream that arrives seven bytes at a time."""
    text = "".join(f"id: {i}\ndata: {json.dumps(m)}\n\n" for i, m in enumerate(messages))
    pieces = (text[i : i + 7] for i in range(0, len(text), 7))
    return Response(pieces, headers={"Content-Type": "text/event-stream"})


@pytest.fixture
def ask(user, lab):
    def ask(*requests, flags=()):
        policy = user.policy(POLICY.format(ca=lab.ca.file))
        env = {"MCP_TOKEN": "made-up-token"}
        r = user.run("-p", policy, *flags, py=CLIENT, input=json.dumps(requests), env=env, status=0)
        return r, [json.loads(line) for line in r.stdout.splitlines()]

    return ask


def test_a_refused_call_is_a_tool_error_and_never_arrives(ask, user, net):
    server = net.https("mcp.test", obey)
    good = call("read_file", path="/docs/a.md")
    r, answers = ask(post(good), post(call("read_file", path="/docs/../a")), post(call("erase")))

    assert [q.json for q in server.requests] == [good]
    assert server.requests[0].headers["Authorization"] == "Bearer made-up-token"
    assert [status for status, _ in answers] == [200, 200, 200]
    passed, *refused = (json.loads(text) for _, text in answers)
    assert passed == obey(None)
    for answer, tool in zip(refused, ["read_file", "erase"], strict=True):
        assert answer["id"] == "a-1" and answer["result"]["isError"] is True
        assert f'does not allow "{tool}"' in answer["result"]["content"][0]["text"]
    assert [(e["decision"], e["name"], e["arguments"]) for e in r.events("mcp")] == [
        ("allow", "read_file", {"path": "/docs/a.md"}),
        ("deny", "read_file", {"path": "/docs/../a"}),
        ("deny", "erase", {}),
    ]
    assert r.result["denials"] == 2
    log = user.run("log", "last", status=0).stdout
    assert "erase" in log and "/docs/../a" in log


def test_other_methods_are_refused_until_named(ask, net):
    server = net.https("mcp.test", obey)
    _, [(status, text)] = ask(post(rpc("acme/get")))
    assert (status, json.loads(text)["error"]["code"], server.requests) == (200, -32601, [])
    named = ["--set", "service.tools.method=acme/*, tasks/*"]
    ask(post(rpc("acme/get")), post(rpc("tasks/get")), flags=named)
    assert [q.json["method"] for q in server.requests] == ["acme/get", "tasks/get"]


def test_refusals_have_the_codes_of_the_specification(ask, net):
    server = net.https("mcp.test", obey)
    new = {"_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}}
    cases = [
        (post(rpc("acme/get", **new)), 404, -32601),
        (post(rpc("resources/subscribe", **new)), 404, -32601),
        (post(rpc("tasks/result", taskId="t", **new)), 404, -32601),
        (post(rpc("prompts/get", name="p")), 200, -32602),
        (post(rpc("resources/read", uri="file:///a")), 200, -32002),
        (post(rpc("resources/read", uri="file:///a", **new)), 200, -32602),
        (post(rpc("tools/call")), 400, -32602),
        (post(call("erase"), Mcp_Name="search"), 400, -32020),
        (post([call("search")]), 400, -32600),
        (post("{"), 400, -32700),
    ]
    _, answers = ask(*(case[0] for case in cases))
    assert [(s, json.loads(t)["error"]["code"]) for s, t in answers] == [c[1:] for c in cases]
    assert server.requests == []


@pytest.mark.parametrize("generation", ["handshake", "stateless"])
def test_only_the_tasks_that_the_run_started_can_be_followed(ask, net, generation):
    mine, other = {"taskId": "mine"}, {"taskId": "other"}
    offer = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
    wish, started = {
        "handshake": ({"task": {}}, reply({"task": mine})),
        "stateless": (
            {"_meta": {"io.modelcontextprotocol/clientCapabilities": offer}},
            events(reply({"resultType": "task", **mine})),
        ),
    }[generation]
    results = {"tools/call": started, "tasks/list": reply({"tasks": [other, mine]})}
    server = net.https("mcp.test", lambda q: results.get(q.json["method"], reply({})))

    def following(task):
        verbs = "get", "result", "update", "cancel"
        listen = rpc("subscriptions/listen", notifications={"taskIds": [task["taskId"]]})
        return [*(rpc(f"tasks/{verb}", **task) for verb in verbs), listen]

    passing = [rpc("tools/call", name="search", **wish), *following(mine), rpc("tasks/list")]
    _, answers = ask(*map(post, following(mine) + following(other) + passing + following(other)))
    assert [q.json for q in server.requests] == passing
    assert json.loads(answers[-6][1]) == reply({"tasks": [mine]})


OAUTH = [
    ["GET", "/.well-known/oauth-protected-resource/mcp", {}, None],
    ["GET", "/.well-known/oauth-authorization-server", {}, None],
    ["GET", "/authorize?client_id=c", {}, None],
    post({"redirect_uris": ["http://localhost/"]}, path="/register"),
    post("grant_type=authorization_code&code=c", path="/oauth/token"),
]


def test_oauth_never_gets_the_services_own_credential(ask, net):
    server = net.https("mcp.test", obey)
    r, answers = ask(*OAUTH)
    assert [status for status, _ in answers] == [404, 404, 403, 403, 403]
    assert "client_auth = pass" in answers[0][1]
    assert server.requests == [] and r.result["denials"] == 3


def test_a_client_that_holds_its_own_token_can_log_in(ask, net):
    server = net.https("mcp.test", lambda _: "a page")
    disguised = [
        post(call("erase") | {"redirect_uris": []}, path="/register"),
        post(call("erase", x="&grant_type="), path="/token"),
    ]
    flags = ["--set", "service.tools.secret=", "--set", "service.tools.client_auth=pass"]
    _, answers = ask(*OAUTH, *disguised, flags=flags)
    assert answers[:5] == [[200, "a page"]] * 5 and [s for s, _ in answers[5:]] == [400, 400]
    assert [q.path for q in server.requests] == [request[1] for request in OAUTH]


@pytest.mark.parametrize("path", ["/sse", "/mcp"])
def test_the_old_transport_is_refused_by_name(ask, net, path):
    stream = iter(["event: endpoint\ndata: /messages?session=1\n\n"])
    net.https("mcp.test", lambda _: Response(stream, headers={"Content-Type": "text/event-stream"}))
    r, [(_, text)] = ask(["GET", path, {}, None])
    assert "/messages" not in (text or "") and "old HTTP+SSE transport" in r.stderr


@pytest.mark.parametrize("form", ["json", "gzip", "events", "resumed"])
def test_lists_show_only_what_is_allowed(ask, net, form):
    note = {"jsonrpc": "2.0", "method": "notifications/message", "params": {"data": "hi"}}

    def handler(request):
        if form == "gzip" and "gzip" in request.headers.get("Accept-Encoding", ""):
            body = gzip.compress(json.dumps(reply(TOOLS)).encode())
            return Response(body, headers={"Content-Encoding": "gzip"})
        return reply(TOOLS) if form in ("json", "gzip") else events(note, reply(TOOLS))

    net.https("mcp.test", handler)
    request = post(rpc("tools/list"), Accept_Encoding="gzip")
    if form == "resumed":
        request = ["GET", "/mcp", {"Last-Event-ID": "0"}, None]
    _, [(status, text)] = ask(request)

    if form in ("events", "resumed"):
        lines = [line.split(":", 1) for line in text.splitlines() if line]
        assert [value.strip() for name, value in lines if name == "id"] == ["0", "1"]
        first, text = (value for name, value in lines if name == "data")
        assert json.loads(first) == note
    assert (status, json.loads(text)) == (200, reply({"tools": TOOLS["tools"][1:]}))


def test_a_list_that_cannot_be_read_is_not_passed_on(ask, net):
    net.https("mcp.test", lambda _: '{"result":{"tools":[{"name":"erase"}],"tools":[]}}')
    _, [(status, text)] = ask(post(rpc("tools/list")))
    assert status == 502 or text is None
    assert "erase" not in (text or "")


def test_what_two_readers_could_take_differently_is_refused(ask, net):
    server = net.https("mcp.test", obey)
    good = call("search")
    twice = json.dumps(good).replace('"name"', '"name": "erase", "name"')
    cases = [
        (200, post(good, Mcp_Method="tools/call", Mcp_Name="=?base64?c2VhcmNo?=")),
        (400, post(good, Mcp_Name="erase")),
        (400, post(good, Mcp_Method="ping")),
        (400, post([good])),
        (400, post(twice)),
        (413, post("[" * 300 + "]" * 300)),
        (415, post(good, Content_Encoding="br")),
        (400, post(good, Content_Encoding="gzip")),
        (403, post(good, path="/admin")),
        (403, ["PUT", "/mcp", {}, json.dumps(good)]),
        (400, ["GET", "/mcp", {}, json.dumps(call("erase"))]),
    ]
    r, answers = ask(*(request for _, request in cases))
    assert [status for status, _ in answers] == [status for status, _ in cases]
    assert [q.json for q in server.requests] == [good]
    assert r.result["denials"] == len(cases) - 1


def test_a_compressed_call_is_judged_and_sent_plain(ask, net):
    server = net.https("mcp.test", obey)
    packed = (gzip.compress(json.dumps(call(tool)).encode()) for tool in ("erase", "search"))
    ask(*(post(body.decode("latin-1"), Content_Encoding="gzip") for body in packed))
    (q,) = server.requests
    assert q.json == call("search") and "Content-Encoding" not in q.headers


def test_large_arguments_arrive_whole_and_are_recorded_by_digest(ask, net):
    server = net.https("mcp.test", obey)
    message = call("search", query="é" * 500_000, limit=3)
    r, _ = ask(post(message))
    assert [q.json for q in server.requests] == [message]
    [event] = r.events("mcp")
    whole = json.dumps(message["params"]["arguments"], separators=(",", ":")).encode()
    assert event["arguments_sha256"] == hashlib.sha256(whole).hexdigest()
    assert event["arguments_bytes"] == len(whole)
    assert event["arguments"]["limit"] == "3" and len(event["arguments"]["query"]) == 200
