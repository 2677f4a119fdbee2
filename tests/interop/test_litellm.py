"""A real LiteLLM proxy behind the gateway, lab providers behind that, and a page as bait."""

import http.client
import json
import secrets
import socket
import textwrap
from contextlib import closing

import pytest
from test_sdks import ANTHROPIC, CHAT, PRELUDE, RESPONSES

from lab import Response, clients, hosted, wait_until
from lab.models import Call, Provider, Say
from model_cases import URL
from model_client import CLIENT
from model_mutations import SEEDS, mutations

PORT = 4000
BACKENDS = {
    "m": ("openai/gpt-5", "http://backend.test/v1"),
    "claude": ("anthropic/claude-sonnet-4-5", "http://backend.test"),
    "gemini": ("gemini/gemini-2.5-flash", "http://backend.test/v1beta"),
}
SERVICE = f"""[service s]
host = llm.test
upstream = http://127.0.0.1:{PORT}
secret = env:LITELLM_MASTER_KEY
"""
UNGUARDED = SERVICE + "allow = /**\n"
GUARDED = SERVICE + f"kind = openai\nmodels = {', '.join(f'{m}*' for m in BACKENDS)}\n"


def is_listening():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", PORT)) == 0


@pytest.fixture
def backend(user, net, lab, monkeypatch):
    """The provider behind the proxy. It takes these for the client's data, as real ones do."""
    own = {"parameters", "schema", "input_schema", "response_json_schema", "response_schema"}
    monkeypatch.setattr(hosted, "OPAQUE", hosted.OPAQUE | own)
    provider = Provider([Call("add", a=2, b=3), Say("It is five.")])
    net.http("backend.test", provider)
    served = BACKENDS | {"pricey": ("openai/pricey", "http://backend.test/v1")}
    config = {
        "model_list": [
            {"model_name": name, "litellm_params": {"model": m, "api_base": url, "api_key": "k"}}
            for name, (m, url) in served.items()
        ],
        # It would take the lab's addresses for private ones, and the bait stands for a public page.
        "litellm_settings": {
            "user_url_validation": False,
            "drop_params": True,
            "enable_json_schema_validation": True,
        },
        "router_settings": {"num_retries": 0, "disable_cooldowns": True},
    }
    user.env["LITELLM_MASTER_KEY"] = f"sk-{secrets.token_hex(32)}"
    python = clients.installed(lab, "venv", "litellm") / "bin/python"
    proxy = user.host_spawn(
        *(python, "-c", "from litellm import run_server; run_server()"),
        *("--config", user.write(user.tmp / "litellm.yaml", json.dumps(config))),
        *("--host", "127.0.0.1", "--port", PORT),
        env={"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOG": "CRITICAL"},
    )
    wait_until(lambda: is_listening() or proxy.popen.poll() is not None, 300)
    assert is_listening(), proxy.stderr
    return provider


def send(user, policy, cases):
    """Posts each (path, body) with a bait URL of its own, and returns the statuses."""
    headers = {"Content-Type": "application/json"}
    calls = [
        {"host": "llm.test", "path": path, "headers": headers}
        | {"body": json.dumps(body).replace(URL, f"http://bait.test/{n}")}
        for n, (path, body) in enumerate(cases)
    ]
    user.write("calls.json", json.dumps(calls))
    r = user.run("-p", user.policy(policy), py=CLIENT, status=0, timeout=1200)
    return [json.loads(line)[0] for line in r.stdout.splitlines()]


def check_generated_requests(user, net, backend):
    bait = net.http("bait.test")
    backend.script = [Say('{"a": "fits the schema"}')]
    plain = [(path, seed | {"model": model}) for path, seed in SEEDS for model in BACKENDS]
    generated = [
        (path, body | {"model": model}, (path, model, place, value))
        for path, seed in SEEDS
        for place, value, body in mutations(seed)
        for model in BACKENDS
    ]
    assert send(user, GUARDED, plain) == [200] * len(plain)

    statuses = send(user, GUARDED, [case[:2] for case in generated])
    assert [generated[int(q.path[1:])][2] for q in bait.requests] == []
    print(f"{len(statuses)} requests, {statuses.count(200)} answered")
    assert statuses.count(200) > 300 and statuses.count(400) > 3000

    # Without the guard, a few of the same requests show that the bait is within reach.
    def only(*place):
        return [case[:2] for case in generated if case[2][2] == place]

    for cases in (
        only("messages", 1, "content", 1, "image_url", "url"),
        only("functions", 1),
        only("messages", 2, "thinking_blocks", 1),
        only("tools", 0, "name"),
    ):
        del bait.requests[:]
        send(user, UNGUARDED, cases)
        assert bait.requests, cases[0]


def check_second_model(user, backend):
    case = [("/v1/chat/completions", SEEDS[0][1] | {"model": "m,pricey"})]
    for policy, called in (GUARDED, False), (UNGUARDED, True):
        send(user, policy, case)
        assert any(prompt.model == "pricey" for prompt in backend.prompts) == called


def check_as_a_host(user, net):
    """With no `upstream`, only its replies show what it is."""
    headers = {"x-api-key": user.env["LITELLM_MASTER_KEY"], "Content-Type": "application/json"}

    def forward(request):
        with closing(http.client.HTTPConnection("127.0.0.1", PORT)) as link:
            link.request("POST", request.path, request.body, headers)
            reply = link.getresponse()
            own = {name: value for name, value in reply.getheaders() if name.startswith("x-")}
            return Response(reply.read(), status=reply.status, headers=own)

    proxy = net.http("llm.test", forward)
    policy = "[service s]\nhost = llm.test\nkind = openai"
    tool = {"name": "web_search", "input_schema": {"type": "object"}}
    body = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hello"}]}
    for stream in False, True:
        case = "/v1/messages", body | {"tools": [tool], "stream": stream}
        assert send(user, policy, [case] * 2) == [400, 400]
    assert len(proxy.requests) == 2


def check_clients(user, lab):
    venv = clients.installed(lab, "venv", "model-clients")
    flags = ["-p", user.policy(GUARDED), "--read", venv]
    for vendor, path in ("OPENAI", "/v1"), ("ANTHROPIC", ""):
        flags += ["--env", f"{vendor}_BASE_URL=http://llm.test{path}"]
        flags += ["--env", f"{vendor}_API_KEY=none"]
    for code, model in (CHAT, "claude"), (CHAT, "gemini"), (RESPONSES, "m"), (ANTHROPIC, "claude"):
        code = PRELUDE + textwrap.dedent(code).replace('"m"', f'"{model}"')
        r = user.run(*flags, "--", venv / "bin/python", "-c", code, status=0, timeout=300)
        assert r.stdout == "It is five.\n" * 2
        assert [event["decision"] for event in r.events("inference")] == ["allow"] * 4 + ["deny"]


@pytest.mark.timeout(1500)
def test_the_guard_holds_in_front_of_litellm(user, net, lab, backend):
    """One test, since the proxy takes long to start."""
    check_second_model(user, backend)
    check_clients(user, lab)
    check_as_a_host(user, net)
    check_generated_requests(user, net, backend)
