"""Drives model services from a sandbox, for the tests of their guard."""

import json
from dataclasses import dataclass

from lab.models import Provider

KINDS = ("openai", "anthropic", "gemini")

CLIENT = """
import http.client, json
for call in json.load(open("calls.json")):
    link = http.client.HTTPConnection(call["host"])
    body = call.get("body")
    link.request(call.get("method", "POST"), call["path"], body and body.encode("latin-1"),
                 call.get("headers", {}))
    reply = link.getresponse()
    text = reply.read().decode(errors="replace")
    print(json.dumps([reply.status, text, reply.getheader("x-should-retry")]), flush=True)
"""


@dataclass
class Reply:
    status: int
    text: str
    should_retry: str

    @property
    def message(self):
        return json.loads(self.text)["error"]["message"]


def call(case, url="http://canary.test/", **more):
    kind, path, body = case
    text = body if isinstance(body, str) else json.dumps(body)
    return {"host": f"{kind}.test", "path": path, "body": text.replace("CANARY", url), **more}


class Models:
    """A provider at KIND.test for each kind, and a canary page."""

    def __init__(self, user, net):
        self.user = user
        self.provider = Provider()
        self.canary = net.http("canary.test")
        self.requests = []
        for kind in KINDS:
            net.http(f"{kind}.test", lambda q: self.provider(q)).requests = self.requests

    def policy(self, keys="", network=""):
        services = (f"[service {k}]\nhost = {k}.test\nkind = {k}\n{keys}\n" for k in KINDS)
        return self.user.policy(f"[network]\n{network}\n{''.join(services)}")

    def send(self, calls, keys="", network="", flags=None, status=0):
        """Makes the calls in one run, which is kept as `.run`, and returns their replies."""
        self.user.write("calls.json", json.dumps(calls))
        flags = flags or ["-p", self.policy(keys, network)]
        self.run = self.user.run(*flags, py=CLIENT, status=status)
        return [Reply(*json.loads(line)) for line in self.run.stdout.splitlines()]

    @property
    def fetched(self):
        return {request.path for request in self.canary.requests}
