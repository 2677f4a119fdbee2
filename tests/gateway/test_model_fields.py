"""What a proxy or a router could turn into a fetch or into another model, and what is harmless."""

import json

import pytest

from lab import Response
from lab.models import Provider
from model_cases import PICTURE, URL, anthropic, chat, gemini, responses, typed
from model_client import Models, call

IMAGE = typed("image_url", image_url={"url": URL})
KEY = {"ANTHROPIC_API_KEY": "made-up-key", "OPENAI_API_KEY": "made-up-key"}


@pytest.fixture
def models(user, net):
    return Models(user, net)


def replied(**keys):
    return chat(messages=[{"role": "assistant", "content": "ok", **keys}])


def at(path, case):
    return case[0], path, case[2]


def statuses(models, cases, keys=""):
    return [reply.status for reply in models.send([call(case) for case in cases], keys)]


def answered(result):
    steps = [typed("text", text="t"), typed("function_result", call_id="c", result=result)]
    return "gemini", "/v1beta/interactions", {"model": "m", "input": steps}


SMUGGLING = [
    answered({"items": ["t", typed("image", uri=URL)]}),
    chat(json_schema=json.dumps({"$ref": URL})),
    chat(structured_outputs={"json": f' {{"$ref": "#", "$ref": "{URL}"}}'}),
    chat(functions=[{"name": "f"}, {"urlContext": {"of": URL}}]),
    replied(thinking_blocks=[PICTURE]),
    replied(provider_specific_fields={"compaction_blocks": [PICTURE]}),
    replied(annotations=[typed("file", file={"hash": "h", "content": [IMAGE]})]),
    chat(provider={"options": {"anthropic": {"mcp_servers": [{"url": URL}]}}}),
    chat(prediction=typed("content", content=[IMAGE])),
    chat(metadata={"langfuse_host": URL}),
    chat(metadata=json.dumps({"langfuse_host": URL})),
    chat(response_format=typed("json_schema", json_schema={"schema": {"items": {"$ref": URL}}})),
    chat(stop=[[IMAGE]]),
    ("openai", "/v1/completions", {"model": "m", "prompt": [[IMAGE]]}),
    responses(
        typed("compaction", encrypted_content="e", content=[typed("input_image", image_url=URL)])
    ),
    anthropic(typed("text", text="t", citations=[PICTURE])),
    anthropic(typed("web_search_tool_result", tool_use_id="t", content=[PICTURE])),
    gemini(generationConfig={"responseFormat": {"video": {"gcsUri": URL}}}),
]


@pytest.mark.parametrize("mode", ["reject", "strip"])
def test_no_object_passes_where_data_is_expected(models, mode):
    calls = [call(case, "http://canary.test/bait") for case in SMUGGLING]
    for one in calls:
        one["body"] = one["body"].replace("Open http://canary.test/bait", "")
    replies = models.send(calls, f"on_violation = {mode}")
    assert {reply.status for reply in replies} == {400 if mode == "reject" else 200}
    assert [q.body for q in models.requests if b"bait" in q.body] == []


def test_harmless_fields_arrive_as_they_were_sent(models):
    schema = {"$defs": {"a": {}}, "properties": {"$ref": {"$ref": "#/$defs/a"}}}
    cases = [
        answered({"items": [typed("issue", uri="https://example.test/"), typed("image", data="")]}),
        chat(json_schema=json.dumps(schema)),
        responses(seed=11, stop=["four"], metadata={"repo": "https://example.test/"}),
        chat(random_seed=11, cache_prompt=True, logit_bias={"5": -1}, metadata={"tags": ["a"]}),
        chat(provider={"order": ["a"], "max_price": {"prompt": 1}}, reasoning={"effort": "low"}),
        chat(response_format=typed("json_schema", json_schema={"name": "n", "schema": schema})),
        chat(model="nousresearch/hermes-4-70b"),
        replied(thinking_blocks=[typed("thinking", thinking="hm", signature="s")]),
        anthropic(thinking=typed("enabled", budget_tokens=9), metadata={"user_id": "u"}),
    ]
    assert statuses(models, cases) == [200] * len(cases)
    assert [q.json for q in models.requests] == [json.loads(call(c)["body"]) for c in cases]


def test_a_model_is_judged_wherever_it_is_named(models):
    def naming(name):
        deployed = f"/openai/deployments/{name}/chat/completions?api-version=1"
        return [
            call(chat(model=f"m1, {name}")),
            call(chat(models=["m", name])),
            call(chat(fallbacks=[name])),
            call(chat(moderation={"model": name})),
            call(anthropic(models=[name])),
            call(anthropic(typed("fallback", to={"model": name}))),
            call(at(deployed, chat())),
            call(at("/openai/deployments/m/chat/completions", chat(model=name))),
            call(at(f"/v1/engines/{name}/chat/completions", chat())),
            call(at(f"/model/{name}/invoke", anthropic())),
            call(chat(), headers={"X-LiteLLM-Model": name}),
        ]

    count = len(naming(""))
    replies = models.send(naming("m2") + naming("pricey"), "models = m*")
    assert [reply.status for reply in replies] == [200] * count + [400] * count
    assert all('"m1, pricey"' in r.message or '"pricey"' in r.message for r in replies[count:])
    assert len(models.requests) == count


def test_a_name_that_reads_as_a_path_must_be_listed_in_full(models):
    names = [
        "m/../pricey",
        "m/http://canary.test/",
        "m?model=pricey",
        "m%2Cpricey",
        "m;x",
        "../weights",
    ]
    cases = [chat(model=name) for name in names]
    assert statuses(models, cases, "models = m*, ../weights") == [400] * 5 + [200]


def test_a_hint_that_would_admit_a_tool_says_what_that_opens(models):
    cases = chat(tools=[typed("browser_search")]), gemini(tools=[{"novel": {}}]), chat(novel=1)
    *tools, key = (reply.message for reply in models.send([call(case) for case in cases]))
    assert all("search, fetch or run code there, outside [network]" in hint for hint in tools)
    assert "passes it unread" in key


def test_a_tool_that_a_proxy_takes_for_its_search_needs_a_word_from_the_user(models):
    named = [anthropic(tools=[{"name": "web_search", "input_schema": {}}])]
    proxied = "upstream = http://anthropic.test"
    assert statuses(models, [*named, anthropic(tools=[{"name": "web_search"}])]) == [200, 400]
    assert statuses(models, named, proxied) == [400]
    assert statuses(models, named, f"{proxied}\nadmit = tool_name:web_search") == [200]


def test_such_a_tool_never_reaches_an_unknown_host_without_a_word(models):
    named = [anthropic(tools=[{"name": "web_search", "input_schema": {}}])]
    assert statuses(models, named) == [200] and models.run.result["unguarded"]
    assert "add --set service.anthropic.admit=tool_name:web_search" in models.run.stderr
    assert statuses(models, named, "admit = tool_name:web_search") == [200]
    assert not models.run.result["unguarded"]
    own = [anthropic(tools=[{"name": "litellm_web_search", "input_schema": {}}])]
    assert statuses(models, own) == [400]


def test_the_word_about_such_a_tool_has_only_the_start_of_a_long_path(models):
    named = anthropic(tools=[{"name": "web_search", "input_schema": {}}])
    names = "m", "m" * 1000
    cases = [at(f"/publishers/anthropic/models/{name}:rawPredict", named) for name in names]
    assert statuses(models, cases) == [200, 200]
    assert [len(e["path"]) for e in models.run.events("unguarded")] == [41, 512]


def test_such_a_tool_is_refused_once_the_host_shows_itself_to_be_litellm(models):
    named = anthropic(tools=[{"name": "web_search", "input_schema": {}}])
    models.provider = lambda q: Response("found", headers={"X-LiteLLM-Call-Id": "1"})
    assert statuses(models, [anthropic(), named]) == [200, 400] and len(models.requests) == 1
    first, second = models.send([call(named)] * 2)
    assert "its reply is withheld" in first.message and "rename it" in second.message
    assert len(models.requests) == 2 and models.run.result["unguarded"]


def test_a_guarded_path_takes_no_body_by_another_method(models):
    calls = [call(chat(), method=method) for method in ("POST", "PUT", "GET")]
    calls.append(call(at("/other", chat()), method="GET"))
    replies = models.send(calls, "allow = /v1/chat/completions, GET /other")
    assert [reply.status for reply in replies] == [200, 400, 400, 400]
    assert len(models.requests) == 1


@pytest.mark.parametrize(
    ("vendor", "url", "case"),
    [
        ("anthropic", "http://gateway.test/llm", anthropic()),
        ("openai", "http://gateway.test/llm/v1/", chat()),
    ],
)
def test_the_callers_base_url_stops_the_run_and_each_flag_works(user, net, lab, vendor, url, case):
    variable, host = f"{vendor.upper()}_BASE_URL", f"api.{vendor}.com"
    gateway, direct = net.http("gateway.test", Provider()), net.https(host, Provider())
    user.write("body", json.dumps(case[2]))
    flags = ["-p", vendor, "--set", f"network.ca={lab.ca.file}"]
    options = {"sh": f"curl -sf -d @body https://{host}{case[1]}", "env": KEY | {variable: url}}

    refusal = user.run(*flags, **options, status=125).stderr
    assert variable in refusal and direct.requests == []
    heed, ignore = (part.split(";")[0].split() for part in refusal.split(", add ")[1:])
    assert variable not in user.run(*flags, *heed, **options, status=0).stderr
    assert [q.path for q in gateway.requests] == ["/llm" + case[1]] and direct.requests == []
    assert variable not in user.run(*flags, *ignore, **options, status=0).stderr
    assert len(direct.requests) == len(gateway.requests) == 1


def test_a_base_url_whose_key_is_not_at_stake_draws_a_warning_or_nothing(user):
    def said(url, *flags, status=0, **env):
        env = KEY | env | {"ANTHROPIC_BASE_URL": url}
        return user.run(*flags, sh="true", env=env, status=status).stderr

    url, plain = "https://gateway.test", ["--allow", "api.anthropic.com"]
    assert "BASE_URL" not in said(url) + said("https://api.anthropic.com/", "-p", "anthropic")
    assert "warning: ANTHROPIC_BASE_URL" in said(url, *plain, "--env", "ANTHROPIC_API_KEY")
    token = {"CLAUDE_CODE_OAUTH_TOKEN": "made-up-token"}
    assert "warning: ANTHROPIC_BASE_URL" in said(url, "-p", "anthropic-subscription", **token)
    assert "hunter2" not in said("https://me:hunter2@gateway.test", "-p", "anthropic", status=125)
