"""The vendors' own clients at Azure, Vertex, Bedrock, Ollama and OpenRouter."""

import json
import textwrap

import pytest
from test_sdks import ANTHROPIC, CHAT, PRELUDE, RESPONSES

import manual
from lab import clients
from lab.models import Call, Provider, Say

SECRETS = {
    "AZURE_OPENAI_API_KEY": "made-up-azure-key",
    "BEDROCK_KEY": "AKIDMADEUP:made/up+secret:made-up-session",
    "GEMINI_API_KEY": "made-up-gemini-key",
    "OPENROUTER_API_KEY": "made-up-router-key",
}
AZURE, VERTEX = "acme.openai.azure.com", "us-east5-aiplatform.googleapis.com"
BEDROCK = "bedrock-runtime.us-east-1.amazonaws.com"
ARN = "arn:aws:bedrock:us-east-1:1:inference-profile/us.claude-v1:0"

OLLAMA = """
    import ollama
    def streamed(**keys):
        pieces = [piece.message for piece in ollama.chat(stream=True, **keys)]
        return pieces[0].model_copy(update={"content": "".join(p.content for p in pieces)})
    def plain(**keys):
        return ollama.chat(**keys).message
    def add(a: int, b: int):
        "Adds two numbers."
    for ask in (plain, streamed):
        keys = {"model": "m", "tools": [add], "options": {"num_ctx": 9}, "think": True}
        messages = [{"role": "user", "content": ASK, "images": [b"png"]}]
        messages += [ask(messages=messages, **keys), {"role": "tool", "content": "5"}]
        print(ask(messages=messages, **keys).content)
    refused(ollama.ResponseError, ollama.pull, model="far.test/m")
"""

INTERACTIONS = """
    from google import genai
    client = genai.Client()
    tools = [{"type": "function", "name": "add", "parameters": SCHEMA}]
    def plain(**keys):
        reply = client.interactions.create(model="m", **keys)
        return reply.id, reply.steps[0], reply.output_text
    def streamed(**keys):
        first, start, *rest = client.interactions.create(model="m", stream=True, **keys)
        texts = [event.delta.text for event in rest if event.event_type == "step.delta"]
        return first.interaction.id, start.step, "".join(texts)
    for ask in (plain, streamed):
        earlier, call, _ = ask(input=ASK, tools=tools, generation_config={"seed": 1})
        result = {"type": "function_result", "call_id": call.id, "result": {"sum": 5}}
        print(ask(input=[call, result], tools=tools, previous_interaction_id=earlier)[2])
    refused(Exception, plain, input=ASK, tools=[{"type": "url_context"}])
"""

# What AWS does: signs the request as it arrived, here with Amazon's own code.
RESIGN = """
import json, sys
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
signer = SigV4Auth(Credentials(*sys.argv[1].split(":")), "bedrock", "us-east-1")
for url, headers, body in json.load(sys.stdin):
    request = AWSRequest("POST", url, headers, body.encode())
    request.context["timestamp"] = headers["x-amz-date"]
    text = signer.string_to_sign(request, signer.canonical_request(request))
    print(signer.signature(text, request))
"""


@pytest.fixture(autouse=True)
def secrets(user):
    gcloud = user.write(user.tmp / "bin/gcloud", "#!/bin/sh\necho made-up-token\n", mode=0o755)
    user.env |= SECRETS | {"PATH": f"{gcloud.parent}:{user.env['PATH']}"}


@pytest.fixture
def drive(user, net, lab):
    """Runs a client's code: a tool call plain and streamed, and then something that is refused."""
    canary = net.http("canary.test")
    venv = clients.installed(lab, "venv", "model-clients")

    def drive(code, *flags):
        flags += ("--read", venv, "--set", f"network.ca={lab.ca.file}")
        code = f"{PRELUDE}{textwrap.dedent(code)}\nimport os\nassert 'made' not in str(os.environ)"
        r = user.run(*flags, "--", venv / "bin/python", "-c", code, status=0)
        assert r.stdout == "It is five.\n" * 2 and canary.connections == []
        *calls, last = r.events("inference")
        assert [event["decision"] for event in calls] == ["allow"] * 4
        assert last["decision"] == "deny" and not any("estimated" in event for event in calls)
        assert r.result["usage"]["total_tokens"] == 4 * 120
        return {event["model"] for event in calls}

    return drive


def provider():
    return Provider([Call("add", a=2, b=3), Say("It is five.")])


def clouds(user):
    return "-p", user.policy(manual.find("models", "[service azure]").text)


AZURE_CLIENT = f"AzureOpenAI(azure_endpoint='https://{AZURE}', api_version='2025-04-01-preview')"
VERTEX_CLIENT = "AnthropicVertex(region='us-east5', project_id='acme', access_token='none')"
BEDROCK_CLIENT = "AnthropicBedrock(aws_region='us-east-1')"


@pytest.mark.parametrize(
    ("host", "code", "header", "value"),
    [
        (AZURE, CHAT.replace("OpenAI()", AZURE_CLIENT), "api-key", "made-up-azure-key"),
        (AZURE, RESPONSES.replace("OpenAI()", AZURE_CLIENT), "api-key", "made-up-azure-key"),
        (
            VERTEX,
            ANTHROPIC.replace("Anthropic()", VERTEX_CLIENT),
            "Authorization",
            "Bearer made-up-token",
        ),
    ],
    ids=["azure-chat", "azure-responses", "vertex"],
)
def test_a_cloud_of_the_manual(user, net, drive, host, code, header, value):
    server = net.https(host, provider())
    assert drive(code, *clouds(user)) == {"m"}
    assert {q.headers[header] for q in server.requests} == {value}


@pytest.mark.parametrize("model", ["us.anthropic.claude-v1:0", ARN])
def test_bedrock_is_signed_outside(user, net, lab, drive, model):
    server = net.https(BEDROCK, provider())
    code = ANTHROPIC.replace("Anthropic()", BEDROCK_CLIENT)
    listed = ["--set", f"service.bedrock.models={model}"]
    assert drive(code.replace('"m"', repr(model)), *clouds(user), *listed) == {model}

    names = "host", "x-amz-date", "x-amz-security-token"
    arrived = [
        [f"https://{BEDROCK}{q.path}", {name: q.headers[name] for name in names}, q.body.decode()]
        for q in server.requests
    ]
    python = clients.installed(lab, "venv", "model-clients") / "bin/python"
    r = user.host(python, "-c", RESIGN, SECRETS["BEDROCK_KEY"], input=json.dumps(arrived), status=0)
    assert [q.headers["Authorization"] for q in server.requests] == [
        f"AWS4-HMAC-SHA256 Credential=AKIDMADEUP/{headers['x-amz-date'][:8]}/us-east-1/bedrock/"
        f"aws4_request, SignedHeaders={';'.join(names)}, Signature={signature}"
        for (_, headers, _), signature in zip(arrived, r.stdout.split(), strict=True)
    ]


@pytest.mark.parametrize("client", [VERTEX_CLIENT, BEDROCK_CLIENT], ids=["vertex", "bedrock"])
def test_counting_tokens(user, net, lab, client):
    for host in VERTEX, BEDROCK:
        net.https(host, lambda _: {"input_tokens": 5, "inputTokens": 5})
    venv = clients.installed(lab, "venv", "model-clients")
    count = "messages.count_tokens(model='m', messages=[{'role': 'user', 'content': 'Hello'}])"
    code = f"import anthropic; print(anthropic.{client}.{count}.input_tokens)"
    flags = [*clouds(user), "--read", venv, "--set", f"network.ca={lab.ca.file}"]
    assert user.run(*flags, "--", venv / "bin/python", "-c", code, status=0).stdout == "5\n"


def test_ollama(net, drive):
    server = net.http("host.test", provider(), address="127.0.0.1", port=11434)
    drive(OLLAMA, "-p", "ollama")
    assert {q.path for q in server.requests} == {"/api/chat"}


def test_geminis_interactions(net, drive):
    net.https("generativelanguage.googleapis.com", provider())
    drive(INTERACTIONS, "-p", "gemini")


def test_openrouters_messages(net, drive):
    server = net.https("openrouter.ai", provider())
    base = "ANTHROPIC_BASE_URL=https://openrouter.ai/api"
    drive(ANTHROPIC, "-p", "openrouter", "--env", base, "--env", "ANTHROPIC_API_KEY=none")
    assert {q.headers["Authorization"] for q in server.requests} == {"Bearer made-up-router-key"}
