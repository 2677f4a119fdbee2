"""Gemini's Interactions, Ollama, and Claude on Vertex and Bedrock."""

import base64
import json

import pytest

from lab import Response
from lab.models import Provider
from model_cases import PICTURE, URL, anthropic, typed
from model_client import Models, call

VERTEX = "/v1/projects/p/locations/l/publishers/anthropic/models/"
ALLOW = f"allow = /**, POST {VERTEX}*"
SIGNED = "secret = env:KEY\nheader = Authorization: AWS4-HMAC-SHA256 us-east-1/bedrock {secret}"
PHOTO = typed("image", uri=URL)


@pytest.fixture
def models(user, net):
    return Models(user, net)


def interaction(*steps, **keys):
    return "gemini", "/v1beta/interactions", {"model": "m", "input": ["Hello", *steps], **keys}


def ollama(route="chat", **keys):
    return "openai", f"/api/{route}", {"model": "m", **keys}


def claude(path, *blocks, kind="anthropic", **keys):
    return kind, path, {"messages": anthropic(*blocks)[2]["messages"], **keys}


def counting(*blocks):
    body = base64.b64encode(json.dumps(claude("", *blocks)[2]).encode()).decode()
    return "anthropic", "/model/m/count-tokens", {"input": {"invokeModel": {"body": body}}}


def test_each_is_read_and_counted(models):
    cases = [
        interaction(),
        interaction(stream=True, previous_interaction_id="interaction_1"),
        ollama(),
        ollama(stream=False),
        claude("/model/m/invoke"),
        claude("/model/m/invoke-with-response-stream"),
        claude(VERTEX + "m:rawPredict"),
        claude(VERTEX + "m:streamRawPredict", kind="gemini", stream=True),
        claude("/api/v1/messages", kind="openai", model="m", stream=True),
    ]
    models.send([call(case) for case in cases], f"models = m\n{ALLOW}")
    assert [
        (e["model"], e["served_model"], e["usage"]["total_tokens"], "estimated" in e)
        for e in models.run.events("inference")
    ] == [("m", "m-lab", 120, False)] * len(cases)


def test_what_would_act_is_refused(models):
    tools = "google_search url_context google_maps code_execution mcp_server retrieval file_search"
    cases = [
        *(interaction(tools=[typed(tool)]) for tool in tools.split()),
        interaction(PHOTO),
        interaction(typed("user_input", content=[PHOTO])),
        interaction(typed("function_result", call_id="c", result=[PHOTO])),
        interaction(typed("function_result", call_id="c", result=PHOTO)),
        interaction(typed("system_input", added_tools=[typed("url_context")])),
        interaction(agent="deep-research"),
        interaction(environment="remote"),
        interaction(webhook_config={"uris": [URL]}),
        interaction(previous_interaction_id="foreign"),
        interaction(background=True),
        ollama(messages=[{"role": "user", "images": [URL]}]),
        ollama(model="other"),
        *(ollama(route) for route in ("pull", "push", "create", "web_fetch")),
        claude("/model/m/invoke", PICTURE),
        claude("/model/other/invoke"),
        claude("/model/m/converse"),
        claude(VERTEX + "m:rawPredict", PICTURE),
        claude(VERTEX + "other:rawPredict"),
        claude(VERTEX.replace("/p/", "/foreign/") + "m:rawPredict"),
        claude("/api/v1/messages", kind="openai", model="m", plugins=[{"id": "web"}]),
        counting(PICTURE),
    ]
    replies = models.send([call(case) for case in [*cases, counting()]], f"models = m\n{ALLOW}")
    assert [c for c, r in zip(cases, replies, strict=False) if r.status not in (400, 403)] == []
    assert [q.path for q in models.requests] == ["/model/m/count-tokens"]
    assert "admit" not in "".join(reply.text for reply in replies)


def test_a_refusal_has_the_shape_of_the_api_that_was_spoken(models):
    cases = ollama(novel=1), claude("/v1/messages", PICTURE, kind="openai")
    first, second = (json.loads(r.text) for r in models.send([call(case) for case in cases]))
    assert first["error"].startswith("agentrun") and second["type"] == "error"


@pytest.mark.parametrize(
    ("key", "status"), [("ID:made-up-secret:made-up-token", 403), ("made-up", 502)]
)
def test_an_aws_key_signs_and_is_never_sent_or_shown(user, net, key, status):
    models = Models(user, net)
    models.provider = lambda q: Response(f"wrong: {q.headers['X-Amz-Security-Token']}", status=403)
    user.env["KEY"] = key
    forged = {"X-Amz-Security-Token": "own", "X-Amz-Date": "1"}
    keys = f"{SIGNED}\nupstream = http://anthropic.test"
    (reply,) = models.send([call(claude("/model/m/invoke"), headers=forged)], keys)
    assert reply.status == status and "made-up" not in reply.text
    if status == 502:
        assert "KEY_ID:SECRET_KEY" in reply.message and models.requests == []
        return
    (q,) = models.requests
    assert q.headers["Authorization"].startswith("AWS4-HMAC-SHA256 Credential=ID/")
    assert "made-up-secret" not in str(q.headers) and "own" not in str(q.headers)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (SIGNED, "kind = anthropic"),
        ("kind = anthropic\n" + SIGNED.replace("us-east-1/bedrock ", ""), "REGION/SERVICE"),
        ("kind = anthropic\n" + SIGNED.replace("AWS4", "aws4"), "REGION/SERVICE"),
    ],
)
def test_a_header_that_would_send_the_aws_key_itself_is_an_error(user, keys, words):
    policy = user.policy(f"[service s]\nhost = m.test\n{keys}")
    assert words in user.run("policy", "check", policy, status=125).stderr


def test_a_recording_of_a_strict_server_replays(user, net):
    provider = Provider()
    strict = net.http(
        "openai.test",
        lambda q: Response({}, status=422) if "stream_options" in q.json else provider(q),
    )
    policy = user.policy("[service s]\nhost = openai.test\nkind = openai")
    post = """curl -sf -d '{"model":"m","stream":true}' openai.test/v1/chat/completions"""
    first = user.run("--record", "-p", policy, sh=f"{post} && {post}", status=0)
    seen = len(strict.requests)
    assert user.run("replay", "last", status=0).stdout == first.stdout
    assert len(strict.requests) == seen
