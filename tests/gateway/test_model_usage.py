"""The record of model calls, the budget of tokens, and the shipped policies."""

import json
import threading

import pytest

from lab import Response
from lab.models import Provider
from model_cases import anthropic, chat, gemini, responses
from model_client import Models, call

USAGE = {"input_tokens": 100, "cached_tokens": 40, "output_tokens": 20, "total_tokens": 120}
STREAMS = [
    chat(stream=True),
    responses(stream=True),
    anthropic(stream=True),
    gemini(route="streamGenerateContent?alt=sse"),
]


@pytest.fixture
def models(user, net):
    return Models(user, net)


def test_each_call_is_recorded_with_its_models_and_usage(models):
    models.send([call(case) for case in [chat(), responses(), anthropic(), gemini(), *STREAMS]])
    events = models.run.events("inference", decision="allow")
    assert [(e["model"], e["served_model"], e["usage"]) for e in events] == [
        ("m", "m-lab", USAGE)
    ] * 8
    assert not any("estimated" in event for event in events)
    assert models.run.result["usage"]["total_tokens"] == 8 * 120


def test_a_client_gets_the_usage_chunk_only_if_it_asked(models):
    asked = [chat(stream=True, stream_options={"include_usage": wish}) for wish in (False, True)]
    without, with_usage = models.send([call(case) for case in asked])
    assert "usage" not in without.text and "usage" in with_usage.text
    assert without.text.endswith("data: [DONE]\n\n")
    assert [event["usage"] for event in models.run.events("inference")] == [USAGE] * 2


def test_stream_options_are_withdrawn_where_a_server_refuses_them(models):
    provider = models.provider

    def strict(q):
        refuses = q.json["model"] == "strict" and "stream_options" in q.json
        return Response({}, status=422) if refuses or "user" in q.json else provider(q)

    models.provider = strict
    cases = [chat(stream=True, model=name) for name in ("strict", "strict", "m")]
    replies = models.send([call(case) for case in [*cases, chat(stream=True, user="wrong")]])
    assert [reply.status for reply in replies] == [200, 200, 200, 422]
    assert all(reply.text.endswith("data: [DONE]\n\n") for reply in replies[:3])
    assert ["stream_options" in q.json for q in models.requests] == [True, False, False, True, True]
    events = models.run.events("inference")
    assert [event.get("estimated") for event in events] == [True, True, None, None]


def test_the_budget_aborts_the_run(models):
    models.send([call(chat(stream=True))] * 2, "tokens = 240")
    del models.requests[:]
    models.send([call(chat(stream=True))] * 9, "tokens = 250", status=124)
    assert (models.run.result["outcome"], models.run.result["reason"]) == ("aborted", "tokens")
    assert len(models.requests) == 3


def test_errors_and_counting_cost_nothing(models):
    models.provider = lambda q: {} if "count" in q.path else Response({}, status=429)
    models.send([call(chat()), call(anthropic(route="/count_tokens"))], "tokens = 1")
    assert models.run.result["usage"]["total_tokens"] == 0


def test_a_server_that_reports_no_usage_is_estimated(models):
    models.provider = lambda _: {"choices": [{"message": {"content": "word" * 500}}]}
    models.send([call(chat())], "tokens = 400", status=124)
    (event,) = models.run.events("inference", decision="allow")
    assert event["estimated"] and event["usage"]["output_tokens"] == 500


@pytest.mark.parametrize("case", STREAMS, ids=["chat", "responses", "anthropic", "gemini"])
def test_cutting_the_stream_does_not_dodge_the_budget(models, case):
    cut = threading.Event()
    models.provider.pace = lambda number: number == 0 or cut.wait(30)
    code = f"""
        import time, urllib.request
        call = {call(case)!r}
        url = "http://" + call["host"] + call["path"]
        with urllib.request.urlopen(url, call["body"].encode()) as r:
            r.readline()
        print("cut", flush=True)
        time.sleep(30)
    """
    r = models.user.spawn("-p", models.policy("tokens = 110"), py=code).wait_for("cut")
    cut.set()
    assert r.wait(124).result["reason"] == "tokens"
    assert r.events("inference")[0]["usage"] == USAGE


def test_a_call_that_the_run_leaves_unfinished_is_estimated(models):
    over = threading.Event()
    models.provider.pace = lambda number: number < 3 or over.wait(30)
    models.user.write("body", json.dumps(anthropic(stream=True)[2]))
    script = "{ curl -sN -d @body anthropic.test/v1/messages & } | grep -q Hello"
    r = models.user.run("-p", models.policy("tokens = 50"), sh=script)
    over.set()
    (event,) = r.events("inference")
    assert event["estimated"] and event["usage"]["input_tokens"] == 100
    assert r.result["reason"] == "tokens"


@pytest.mark.parametrize(
    "limits", [{"max_tokens": 100, "max_completion_tokens": 1}, {"max_tokens": 1, "n": 100}]
)
def test_many_calls_at_once_do_not_outrun_the_budget(models, limits):
    models.user.write("body", json.dumps(chat(**limits)[2]))
    script = "curl -sZ --parallel-immediate -d @body openai.test/v1/chat/completions?beta=[1-30]"
    models.user.run("-p", models.policy("tokens = 300"), sh=script, status=124)
    assert len(models.requests) == 3


@pytest.mark.parametrize(
    ("policy", "variable", "host", "case", "header"),
    [
        ("openai", "OPENAI_API_KEY", "api.openai.com", chat(), "Authorization"),
        ("openrouter", "OPENROUTER_API_KEY", "openrouter.ai", chat(), "Authorization"),
        ("anthropic", "ANTHROPIC_API_KEY", "api.anthropic.com", anthropic(), "x-api-key"),
        (
            "gemini",
            "GEMINI_API_KEY",
            "generativelanguage.googleapis.com",
            gemini(),
            "x-goog-api-key",
        ),
        ("claude-code", "ANTHROPIC_API_KEY", "api.anthropic.com", anthropic(), "x-api-key"),
        (
            "claude-code",
            "CLAUDE_CODE_OAUTH_TOKEN",
            "api.anthropic.com",
            anthropic(),
            "Authorization",
        ),
        ("codex", "OPENAI_API_KEY", "api.openai.com", responses(), "Authorization"),
        ("codex", "CODEX_ACCESS_TOKEN", "chatgpt.com", responses(), "Authorization"),
    ],
)
def test_a_shipped_policy_attaches_the_key(user, net, lab, policy, variable, host, case, header):
    server = net.https(host, Provider())
    user.write("body", json.dumps(case[2]))
    script = f"env; curl -sf -d @body https://{host}{case[1]}"
    flags = ["-p", policy, "--set", f"network.ca={lab.ca.file}"]
    r = user.run(*flags, sh=script, env={variable: "made-up-key"}, status=0)
    assert server.requests[0].headers[header].endswith("made-up-key")
    assert "made-up-key" not in r.stdout and "Hello there" in r.stdout


@pytest.mark.root
def test_an_agents_home_lasts_and_is_not_the_users(user):
    user.write(user.home / ".claude/private", "mine")
    project = user.write(user.home / "src/project/file", "work\n").parent
    options = {"cwd": project, "env": {"ANTHROPIC_API_KEY": "made-up-key"}, "status": 0}
    user.run("-p", "claude-code", sh="! test -e ~/.claude && echo kept > ~/note", **options)
    assert user.run("-p", "claude-code", sh="cat ~/note file", **options).stdout == "kept\nwork\n"
    assert not (user.home / "note").exists()
    user.run("-p", "codex", sh="! test -e ~/note", env={"OPENAI_API_KEY": "made-up-key"}, status=0)


def test_a_reply_that_cannot_be_read_is_counted_by_its_size(models):
    models.provider = lambda _: b"\x0a\x7f\x4e" + b"word" * 500
    proto, _ = models.send([call(gemini(route=f"generateContent{q}")) for q in ("?alt=proto", "")])
    (event,) = models.run.events("inference", decision="allow")
    assert proto.status == 400 and event["usage"]["output_tokens"] >= 500
