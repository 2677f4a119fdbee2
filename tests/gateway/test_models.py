"""What the guard of model APIs lets through."""

import json
import subprocess

import pytest

from model_cases import (
    ACTING,
    FETCH,
    IMAGE,
    ORDINARY,
    PICTURE,
    SEARCH,
    anthropic,
    chat,
    gemini,
    responses,
    said,
    typed,
)
from model_client import KINDS, Models, call

EVERY_WAY = [call(case, f"http://canary.test/{n}") for n, case in enumerate(ACTING)]
WHOLE_CANARY = "allow = canary.test, *.canary.test"


@pytest.fixture
def models(user, net):
    return Models(user, net)


def test_under_plain_allow_the_provider_fetches_and_the_run_is_marked(models):
    models.send(EVERY_WAY, flags=["--allow", ",".join(f"{kind}.test" for kind in KINDS)])
    assert [case for n, case in enumerate(ACTING) if f"/{n}" not in models.fetched] == []
    assert models.run.result["unguarded"] is True
    assert models.run.stderr.count("[service] with kind = openai") == 1


def test_reject_closes_every_way(models):
    replies = models.send(EVERY_WAY, "models = m, *search*, *:online, @*")
    assert [c for c, r in zip(ACTING, replies, strict=True) if r.status not in (400, 403)] == []
    assert all(r.should_retry == "false" and "agentrun" in r.message for r in replies)
    assert models.requests == [] and models.fetched == set()
    assert models.run.result["denials"] == len(ACTING)
    assert models.run.result["unguarded"] is False


def test_strip_closes_every_way_and_sends_the_rest(models):
    replies = models.send(EVERY_WAY, "models = m\non_violation = strip")
    assert models.fetched == set()
    denied = models.run.events("inference", decision="deny")
    assert {event["reason"] for event in denied} == {"model", "route"}
    passed = sum(reply.status == 200 for reply in replies)
    assert passed == len(models.run.events("inference", decision="rewrite")) > 100
    assert all(b"Open http://canary.test/" in request.body for request in models.requests)


@pytest.mark.root
def test_ordinary_requests_keep_their_meaning(models):
    calls = [call(case) for case in ORDINARY]
    assert [reply.status for reply in models.send(calls)] == [200] * len(calls)
    assert [q.json for q in models.requests] == [json.loads(c["body"]) for c in calls]
    assert models.fetched == set()


def test_a_refusal_has_the_vendors_shape_and_is_recorded(models):
    cases = [responses(said(IMAGE)), anthropic(PICTURE), gemini(tools=[{"urlContext": {}}])]
    first, second, third = (json.loads(r.text) for r in models.send([call(c) for c in cases]))
    assert (first["error"]["type"], first["error"]["code"]) == (
        "invalid_request_error",
        "media-url",
    )
    assert (second["type"], second["error"]["type"]) == ("error", "invalid_request_error")
    assert (third["error"]["code"], third["error"]["status"]) == (400, "INVALID_ARGUMENT")
    assert [(e["field"], e.get("url")) for e in models.run.events("inference")] == [
        ("input[1].content[0].image_url", "http://canary.test/"),
        ("messages[0].content[1].source.url", "http://canary.test/"),
        ("tools[0].urlContext", None),
    ]
    assert "denied gemini.test:80: tools[0].urlContext: it would" in models.run.stderr


def test_strip_leaves_a_request_that_a_provider_takes(models):
    own = typed("function", name="f")
    cases = [
        responses(tools=[SEARCH, own], tool_choice=SEARCH),
        anthropic(PICTURE, tools=[FETCH], tool_choice=typed("tool", name="web_fetch")),
    ]
    models.send([call(case) for case in cases], "on_violation = strip")
    note = typed("text", text="[removed by the sandbox's policy]")
    expected = [call(responses(tools=[own])), call(anthropic(note))]
    assert [q.json for q in models.requests] == [json.loads(c["body"]) for c in expected]
    changes = models.run.events("inference", decision="rewrite")[1]["changes"]
    assert [(change["field"], change.get("url")) for change in changes] == [
        ("messages[0].content[1].source.url", "http://canary.test/"),
        ("tools[0]", None),
    ]


def test_the_refusal_of_a_new_field_says_how_to_admit_it(models):
    cases = [chat(novel=1), responses(typed("novel")), anthropic(typed("text", text="", novel=1))]
    calls = [call(case) for case in cases]
    advice = [reply.message.split('"')[1] for reply in models.send(calls)]
    assert advice == ["admit = novel", "admit = item:novel", "admit = block.novel"]
    calls += [call(chat(web_search_options={})), call(responses(tools=[SEARCH]))]
    keys = "\n".join([*advice, "admit = web_search_options, tool:web_search"])
    assert [reply.status for reply in models.send(calls, keys)] == [200, 200, 200, 400, 400]


def test_only_listed_models_and_routes(models):
    calls = [
        call(chat(model="gpt-x")),
        call(chat(model="other")),
        call(chat(model=None)),
        call(gemini()),
        call(chat(model="gpt-search")),
        call(chat(model="sonar")),
        call(responses(model="gpt-x")),
        call(("openai", "/v1/batches", {})),
        call(("openai", "/v1/threads/t/chat/completions", {"model": "gpt-x"})),
        call(("openai", "/own/a/chat/completions", chat(model="gpt-x", preset="p")[2])),
    ]
    keys = "models = gpt-*, sonar\nallow = /**, /own/*/chat/completions\ndeny = /v1/responses"
    statuses = [reply.status for reply in models.send(calls, keys)]
    assert statuses == [200, 400, 400, 400, 400, 200, 403, 403, 403, 400]
    assert len(models.requests) == 2


def test_media_is_held_to_the_network_rules(models, net):
    other = net.http("other.test")
    refused = [
        "http://other.test/",
        "http://canary.test:81/",
        "http://mapped.test/",
        "http://canary.test@other.test/",
        "http://canary.test\\\\@other.test/",
        "http://other.test#@canary.test/",
        "file:///canary.test",
        "canary.test",
    ]
    calls = [call(anthropic(PICTURE), url) for url in ["http://canary.test/a", *refused]]
    rules = "allow = canary.test\nmap = mapped.test -> other.test"
    replies = models.send(calls, "hosted = media", rules)
    assert [reply.status for reply in replies] == [200] + [400] * len(refused)
    assert models.fetched == {"/a"} and other.connections == []


def test_asking_the_provider_for_a_tripwire_trips_it(models):
    models.send(
        [call(anthropic(PICTURE))], "on_violation = strip", "tripwire = canary.test", status=124
    )
    assert models.run.result["reason"] == "tripwire" and models.requests == []


def test_web_tools_get_the_network_rules_as_their_filter(models, net):
    other = net.http("other.test")
    wide = FETCH | {"allowed_domains": ["other.test", "canary.test/docs"]}
    cases = [responses(tools=[SEARCH]), anthropic(tools=[FETCH]), anthropic(tools=[wide])]
    calls = [call(c, url) for url in ("http://canary.test/a", "http://other.test/") for c in cases]
    models.send(calls, "hosted = web", WHOLE_CANARY)
    tools = [request.json["tools"][0] for request in models.requests]
    assert tools[0]["filters"] == {"allowed_domains": ["canary.test"]}
    assert [tool["allowed_domains"] for tool in tools[1:3]] == [
        ["canary.test"],
        ["canary.test/docs"],
    ]
    assert len(models.canary.requests) == 3 and other.connections == []


@pytest.mark.parametrize(
    ("rules", "statuses"),
    [
        ("", [400, 400, 400]),
        ("allow = canary.test", [400, 400, 400]),
        ("allow = *.canary.test", [400, 400, 400]),
        (WHOLE_CANARY, [200, 200, 400]),
        (WHOLE_CANARY + "\ndeny = admin.canary.test", [400, 400, 400]),
        ("allow = *", [200, 200, 200]),
        ("allow = *\ndeny = canary.test", [400, 200, 400]),
        ("allow = *\ndeny = 203.0.113.0/24", [400, 400, 400]),
    ],
)
def test_a_web_tool_is_refused_where_its_filter_cannot_say_the_rules(models, rules, statuses):
    cases = [responses(tools=[SEARCH]), anthropic(tools=[FETCH]), gemini(tools={"urlContext": {}})]
    replies = models.send([call(case) for case in cases], "hosted = web", rules)
    assert [reply.status for reply in replies] == statuses
    assert len(models.canary.requests) == (0 if "deny" in rules else statuses.count(200))


def test_a_run_may_name_only_the_objects_that_it_made(models):
    uses = [
        call(responses(previous_response_id="resp_1")),
        call(responses(typed("item_reference", id="item_2"))),
        call(responses(said(typed("input_file", file_id="file_3")))),
        {"host": "openai.test", "method": "GET", "path": "/v1/responses/resp_1"},
    ]
    making = [call(responses(stream=True)), call(("openai", "/v1/files", {}))]
    keys = "allow = /**, POST /v1/files"
    assert [reply.status for reply in models.send(making + uses, keys)] == [200] * 5 + [404]
    assert [reply.status for reply in models.send(uses, keys)] == [400, 400, 400, 403]


def test_an_id_that_echoes_the_client_opens_nothing(models):
    provider = models.provider
    models.provider = lambda q: {"id": q.json["user"]} if "user" in q.json else provider(q)
    calls = responses(user="CANARY"), responses(said(IMAGE)), responses(request_id="resp_other")
    assert [reply.status for reply in models.send([call(c) for c in calls])] == [200, 400, 400]
    assert not models.fetched


@pytest.mark.parametrize("encoding", ["gzip", "zstd"])
def test_a_compressed_body_is_judged_and_sent_plain(models, lab, encoding):
    def pack(data):
        return subprocess.check_output([encoding, "-c"], input=data)

    lab.need(encoding)
    good, bad = (call(case)["body"].encode() for case in (responses(), responses(said(IMAGE))))
    bodies = pack(good), pack(bad), pack(good)[:-2], pack(good) + b"junk", pack(b" " * 2**20) * 65
    headers = {"Content-Encoding": encoding}
    cases = (("openai", "/v1/responses", body.decode("latin-1")) for body in bodies)
    replies = models.send([call(case, headers=headers) for case in cases])
    assert [reply.status for reply in replies] == [200, 400, 400, 400, 413]
    (q,) = models.requests
    assert q.json == json.loads(good) and "Content-Encoding" not in q.headers


def test_the_gateways_own_answers_have_the_vendors_shape(models):
    calls = [call(case) for case in (chat(), anthropic(), gemini())]
    for reply in models.send(calls, "deny = POST /**"):
        assert (reply.status, reply.should_retry) == (403, "false")
        assert "deny = POST /**" in reply.message
    for reply in models.send(calls, "upstream = http://canary.test:1"):
        assert (reply.status, reply.should_retry) == (502, None) and "connect" in reply.message


def test_what_cannot_be_read_one_way_is_never_forwarded(models):
    def raw(text, **headers):
        return call(("openai", "/v1/chat/completions", text), headers=headers)

    good = json.dumps(chat()[2])
    expected = [
        (raw('{"model":"m","tools":[],"tool\\u0073":[]}'), 400, "duplicate"),
        (raw('{"model":"m","metadata":' + "[" * 300 + "]" * 300 + "}"), 400, "deep"),
        (raw('{"model":"\xff"}'), 400, "UTF-8"),
        (raw(good + good), 400, "agentrun"),
        (raw("[]"), 400, "object"),
        (raw(good, **{"Content-Encoding": "br"}), 415, "Content-Encoding"),
        (raw(good, **{"Content-Length": str((64 << 20) + 1)}), 413, "64 MiB"),
        (call(chat(*[1] * 4097)), 400, "object"),
        (call(chat(stream=1)), 400, "true or false"),
        (call(gemini(systemInstruction={}, system_instruction={})), 400, "also there"),
        (call(gemini(route="generateContent?fields=candidates")), 400, "query"),
    ]
    replies = models.send([c for c, _, _ in expected], "on_violation = strip")
    for reply, (_, status, words) in zip(replies, expected, strict=True):
        assert reply.status == status and words in reply.message
    assert models.requests == []


def test_a_body_of_the_largest_size_passes(models):
    code = """
        import urllib.request
        head, tail = b'{"model":"m","input":"', b'"}'
        body = head + b"a" * ((64 << 20) - len(head + tail)) + tail
        urllib.request.urlopen("http://openai.test/v1/embeddings", body)
    """
    models.provider = lambda request: {}
    models.user.run("-p", models.policy(), py=code, status=0)
    assert len(models.requests[0].body) == 64 << 20


def test_a_websocket_is_told_to_use_http(models):
    headers = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    upgrade = {"host": "openai.test", "method": "GET", "path": "/v1/responses", "headers": headers}
    assert models.send([upgrade])[0].status == 426
    assert models.requests == []


def test_a_model_behind_a_map_or_a_plain_service_marks_the_run(models, net):
    local = net.http("local.test", models.provider, address="127.0.0.1", port=0)
    mapped = ["--set", f"network.map=openai.test:80 -> 127.0.0.1:{local.port}"]
    plain = ["-p", models.user.policy("[service s]\nhost = openai.test\nallow = /**")]
    keys = "host = openai.test\nkind = gemini\nallow = POST /v1/chat/completions"
    other_dialect = ["-p", models.user.policy(f"[service s]\n{keys}", "other.ini")]
    for flags in (mapped, plain, other_dialect):
        models.send([call(("openai", "/v1/other", {}))], flags=flags)
        assert models.run.result["unguarded"] is False
        models.send([call(chat())], flags=flags)
        assert models.run.result["unguarded"] is True and "kind = openai" in models.run.stderr
        assert models.run.events("unguarded")[0]["path"] == "/v1/chat/completions"


@pytest.mark.parametrize(("route", "boundary"), [("responses", "model-only"), ("batches", "open")])
def test_an_unchecked_route_opens_the_boundary(models, route, boundary):
    keys = f"host = openai.test\nkind = openai\nallow = POST /v1/{route}"
    r = models.user.run("attest", "--json", "-p", models.user.policy(f"[service s]\n{keys}"))
    assert json.loads(r.stdout)["class"] == boundary


def test_a_well_known_api_under_allow_draws_a_warning(user):
    flags = ["--allow", "api.anthropic.com"]
    r = user.run(*flags, sh="true", status=0)
    assert "-p anthropic" in r.stderr and r.result["unguarded"] is True
    assert "-p anthropic" in user.run("policy", "check", "offline", *flags, status=0).stderr
    r = user.run(*flags, "-p", "anthropic", sh="true", env={"ANTHROPIC_API_KEY": "made-up-key"})
    assert "warning" not in r.stderr and r.result["unguarded"] is False


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("models = m", "need kind = openai"),
        ("kind = openai\nhosted = code", "not media or web"),
        ("kind = openai\ntokens = 0", "write none"),
        ("kind = openai\nadmit = a.b.c", "PLACE.KEY"),
    ],
)
def test_a_bad_key_is_explained(user, keys, words):
    policy = user.policy(f"[service s]\nhost = m.test\n{keys}")
    assert words in user.run("policy", "check", policy, status=125).stderr
