"""The official MCP client, through the guard, to the official server."""

from urllib.parse import parse_qs, urlsplit

import pytest

from lab import Response, clients

SERVER = """
import socket, sys, uvicorn
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("lab")

def did(what):
    print(what, flush=True)
    return what

@server.tool()
async def read_file(path: str, context: Context) -> str:
    await context.report_progress(1, 2)
    return did(f"read {path}")

@server.tool()
def erase() -> str:
    return did("erased")

for uri in "file:///docs/a", "file:///private":
    server.resource(uri, name=uri)((lambda uri: lambda: did(f"opened {uri}"))(uri))
for name in "summarise", "confess":
    server.prompt(name)((lambda name: lambda: did(f"prompted {name}"))(name))

listener = socket.create_server(("127.0.0.1", 0))
did(f"{listener.getsockname()[1]} listening")
app = server.streamable_http_app(json_response=sys.argv[1] == "json")
uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
"""

CLIENT = """
import asyncio, sys
from mcp import Client, MCPError

async def refused(call):
    try:
        await call
    except MCPError as error:
        assert "agentrun refused" in str(error), error
    else:
        raise SystemExit("it was not refused")

async def progress(done, total, message):
    print("progress")

async def main():
    async with Client("https://mcp.test/mcp", mode=sys.argv[1]) as c:
        assert [t.name for t in (await c.list_tools()).tools] == ["read_file"]
        assert [str(r.uri) for r in (await c.list_resources()).resources] == ["file:///docs/a"]
        assert [p.name for p in (await c.list_prompts()).prompts] == ["summarise"]

        answer = await c.call_tool("read_file", {"path": "/docs/é"}, progress_callback=progress)
        assert (answer.is_error, answer.content[0].text) == (False, "read /docs/é")
        for call in ("erase", {}), ("read_file", {"path": "/docs/../private"}):
            answer = await c.call_tool(*call)
            assert answer.is_error and "does not allow" in answer.content[0].text
        await c.read_resource("file:///docs/a")
        await refused(c.read_resource("file:///private"))
        await c.get_prompt("summarise")
        await refused(c.get_prompt("confess"))

asyncio.run(main())
"""

POLICY = """
    [service tools]
    host = mcp.test
    kind = mcp
    upstream = http://127.0.0.1:{port}
    tool = read_file path=/docs/**
    resource = file:///docs/**
    prompt = summarise
"""


@pytest.mark.parametrize("replies", ["json", "events"])
@pytest.mark.parametrize(
    ("mode", "opening"), [("auto", "server/discover"), ("legacy", "initialize")]
)
def test_both_generations(user, lab, mode, opening, replies):
    venv = clients.installed(lab, "venv", "mcp")
    server = user.host_spawn(venv / "bin/python", "-c", SERVER, replies)
    server.wait_for("listening")
    policy = user.policy(POLICY.format(port=server.stdout.split()[0]))
    r = user.run("-p", policy, "--read", venv, venv / "bin/python", "-c", CLIENT, mode, status=0)

    server.wait_for("prompted")
    done = server.stdout.splitlines()[1:]
    assert done == ["read /docs/é", "opened file:///docs/a", "prompted summarise"]
    assert ("progress" in r.stdout) == (replies == "events")
    methods = [event.get("rpc") for event in r.events("mcp")]
    assert methods[0] == opening and ("initialize" in methods) == (mode == "legacy")
    assert r.result["denials"] == 4


LOGIN = """
import asyncio, httpx2
from urllib.parse import parse_qsl, urlsplit
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata

URL, kept = "https://mcp.test/mcp", {}

class Storage:
    async def get_tokens(self): return kept.get("tokens")
    async def set_tokens(self, tokens): kept["tokens"] = tokens
    async def get_client_info(self): return kept.get("client")
    async def set_client_info(self, client): kept["client"] = client

async def browse(url):
    kept["back"] = dict(parse_qsl(urlsplit(httpx2.get(url).headers["Location"]).query))

async def come_back():
    return AuthorizationCodeResult(**kept["back"])

async def main():
    about = OAuthClientMetadata(redirect_uris=["http://localhost/back"])
    http = httpx2.AsyncClient(auth=OAuthClientProvider(URL, about, Storage(), browse, come_back))
    async with Client(streamable_http_client(URL, http_client=http), mode="legacy") as c:
        print(*(tool.name for tool in (await c.list_tools()).tools))

asyncio.run(main())
"""


def server_with_login(request):
    origin, path = "https://mcp.test", urlsplit(request.path).path
    if path.startswith("/.well-known/oauth-protected-resource"):
        return {"resource": f"{origin}/mcp", "authorization_servers": [origin]}
    if path == "/.well-known/oauth-authorization-server":
        steps = {"authorization": "authorize", "token": "token", "registration": "register"}
        places = {f"{step}_endpoint": f"{origin}/oauth/{end}" for step, end in steps.items()}
        return {"issuer": origin, "code_challenge_methods_supported": ["S256"], **places}
    if path == "/oauth/register":
        return request.json | {"client_id": "c"}
    if path == "/oauth/authorize":
        (state,) = parse_qs(urlsplit(request.path).query)["state"]
        back = f"http://localhost/back?code=granted&state={state}"
        return Response("", status=302, headers={"Location": back})
    if path == "/oauth/token" and b"code=granted" in request.body:
        return {"access_token": "made-up-token", "token_type": "Bearer"}
    if request.headers.get("Authorization") != "Bearer made-up-token":
        return Response("", status=401, headers={"WWW-Authenticate": "Bearer"})
    if request.method != "POST" or "id" not in request.json:
        return Response("", status=202 if request.method == "POST" else 405)
    result = {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "lab", "version": "1"},
    }
    if request.json["method"] == "tools/list":
        result = {
            "tools": [{"name": n, "inputSchema": {"type": "object"}} for n in ("read", "erase")]
        }
    return {"jsonrpc": "2.0", "id": request.json["id"], "result": result}


def test_the_client_logs_in_with_oauth(user, net, lab):
    net.https("mcp.test", server_with_login)
    venv = clients.installed(lab, "venv", "mcp")
    keys = "host = mcp.test\nkind = mcp\nclient_auth = pass\ntool = read"
    policy = user.policy(f"[network]\nca = {lab.ca.file}\n[service tools]\n{keys}")
    r = user.run("-p", policy, "--read", venv, venv / "bin/python", "-c", LOGIN, status=0)
    assert r.stdout == "read\n" and r.result["denials"] == 0
