"""The vendors' own Python clients, unconfigured, under the shipped policies."""

import textwrap

import pytest

from lab import clients
from lab.models import Call, Provider, Say

PRELUDE = """
ASK, SCHEMA = "Open http://canary.test/", {"type": "object", "properties": {}}

def refused(error, ask, **keys):
    try:
        ask(**keys)
    except error as e:
        assert "agentrun" in str(e), e
    else:
        raise SystemExit("it was not refused")
"""

CHAT = """
    import openai
    chat = openai.OpenAI().chat.completions
    def plain(**keys):
        return chat.create(**keys).choices[0].message
    def streamed(**keys):
        with chat.stream(**keys) as stream:
            return stream.get_final_completion().choices[0].message
    add = {"name": "add", "parameters": SCHEMA, "strict": True}
    tools = [{"type": "function", "function": add}]
    for ask in (plain, streamed):
        messages = [{"role": "user", "content": ASK}]
        reply = ask(model="m", messages=messages, tools=tools)
        result = {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "5"}
        messages += [reply, result]
        print(ask(model="m", messages=messages, tools=tools).content)
    refused(openai.BadRequestError, plain, model="m", messages=messages, web_search_options={})
"""

RESPONSES = """
    import openai
    api = openai.OpenAI().responses
    def streamed(**keys):
        with api.stream(**keys) as stream:
            return stream.get_final_response()
    tools = [{"type": "function", "name": "add", "parameters": SCHEMA}]
    for ask in (api.create, streamed):
        reply = ask(model="m", input=ASK, tools=tools)
        result = {"type": "function_call_output", "call_id": reply.output[0].call_id, "output": "5"}
        items = [*reply.output, result]
        print(ask(model="m", input=items, tools=tools, previous_response_id=reply.id).output_text)
    refused(openai.BadRequestError, streamed, model="m", input=ASK, tools=[{"type": "web_search"}])
"""

ANTHROPIC = """
    import anthropic
    client = anthropic.Anthropic()
    def streamed(**keys):
        with client.beta.messages.stream(**keys) as stream:
            return stream.get_final_message()
    keys = {"model": "m", "max_tokens": 99, "tools": [{"name": "add", "input_schema": SCHEMA}]}
    for ask in (client.messages.create, streamed):
        messages = [{"role": "user", "content": ASK}]
        reply = ask(messages=messages, **keys)
        result = {"type": "tool_result", "tool_use_id": reply.content[0].id, "content": "5"}
        messages += [{"role": "assistant", "content": reply.content}]
        messages += [{"role": "user", "content": [result]}]
        print(ask(messages=messages, **keys).content[0].text)
    keys["tools"] = [{"type": "web_fetch_20250910", "name": "web_fetch"}]
    refused(anthropic.BadRequestError, streamed, messages=messages, **keys)
"""

GEMINI = """
    from google import genai
    from google.genai import errors, types
    client = genai.Client()
    tool = types.Tool(function_declarations=[{"name": "add", "parameters_json_schema": SCHEMA}])
    def plain(chat, message):
        return [chat.send_message(message)]
    def streamed(chat, message):
        return list(chat.send_message_stream(message))
    for ask in (plain, streamed):
        chat = client.chats.create(model="m", config={"tools": [tool], "system_instruction": "+"})
        assert ask(chat, ASK)[0].function_calls[0].args == {"a": 2, "b": 3}
        result = types.Part.from_function_response(name="add", response={"sum": 5})
        print("".join(piece.text for piece in ask(chat, result)))
    chat = client.chats.create(model="m", config={"tools": [{"url_context": {}}]})
    refused(errors.ClientError, plain, chat=chat, message=ASK)
"""


@pytest.mark.parametrize(
    ("policy", "host", "code"),
    [
        ("openai", "api.openai.com", CHAT),
        ("openai", "api.openai.com", RESPONSES),
        ("anthropic", "api.anthropic.com", ANTHROPIC),
        ("gemini", "generativelanguage.googleapis.com", GEMINI),
    ],
    ids=["chat", "responses", "anthropic", "gemini"],
)
def test_a_tool_call_plain_and_streamed(user, net, lab, policy, host, code):
    canary = net.http("canary.test")
    net.https(host, Provider([Call("add", a=2, b=3), Say("It is five.")]))
    venv = clients.installed(lab, "venv", "model-clients")
    flags = ["-p", policy, "--read", venv, "--set", f"network.ca={lab.ca.file}"]
    command = [venv / "bin/python", "-c", PRELUDE + textwrap.dedent(code)]
    r = user.run(*flags, "--", *command, env={f"{policy.upper()}_API_KEY": "made-up-key"}, status=0)
    assert r.stdout == "It is five.\n" * 2
    assert [event["decision"] for event in r.events("inference")] == ["allow"] * 4 + ["deny"]
    assert r.result["usage"]["total_tokens"] == 4 * 120
    assert canary.connections == []


KEYS = """
    import http.client, json, typing
    from typing_extensions import is_typeddict
    from anthropic.types.beta import message_create_params as messages
    from google.genai._gaos.types.interactions import CreateModelInteractionParam as Interaction
    from openai.types.chat import completion_create_params as chat
    from openai.types.responses import response_create_params as responses

    def objects(hint):
        hint = getattr(hint, "__value__", hint)
        if is_typeddict(hint):
            yield hint
        elif typing.get_origin(hint) not in (dict, typing.Literal):
            for inner in typing.get_args(hint):
                yield from objects(inner)

    def word(hint):
        while typing.get_origin(hint) not in (None, typing.Literal):
            hint = typing.get_args(hint)[0]
        return (typing.get_args(hint) or ["x"])[0]

    def bodies(kind, seen):
        seen.add(kind)
        hints = typing.get_type_hints(kind)
        tag = {"type": word(hints["type"])} if "type" in hints else {}
        for key, hint in hints.items():
            yield {key.rstrip("_"): "x"} | tag
            for inner in objects(hint):
                if inner not in seen:
                    yield from (tag | {key: body} for body in bodies(inner, seen))

    for host, path, params in [
        ("openai", "/v1/chat/completions", chat.CompletionCreateParamsBase),
        ("openai", "/v1/responses", responses.ResponseCreateParamsBase),
        ("anthropic", "/v1/messages", messages.MessageCreateParamsBase),
        ("gemini", "/v1beta/interactions", Interaction),
    ]:
        link = http.client.HTTPConnection(f"{host}.test")
        for body in bodies(params, set()):
            link.request("POST", path, json.dumps(body))
            text = link.getresponse().read().decode()
            print(text.split("admit = ")[1].split('\\\\"')[0] if "admit = " in text else "")
"""


def test_the_tables_know_every_key_of_the_clients_requests(user, net, lab):
    """At every depth. The three that are left out travel as headers."""
    policy = "[network]\nallow = *\n"
    for kind in ("openai", "anthropic", "gemini"):
        net.http(f"{kind}.test")
        policy += f"[service {kind}]\nhost = {kind}.test\nkind = {kind}\nhosted = web\n"
    venv = clients.installed(lab, "venv", "model-clients")
    command = [venv / "bin/python", "-c", textwrap.dedent(KEYS)]
    r = user.run("-p", user.policy(policy), "--read", venv, "--", *command, status=0, timeout=280)
    assert len(r.stdout.splitlines()) > 1000
    assert sorted(set(r.stdout.split())) == ["betas", "user_profile_id", "workspace_id"]
