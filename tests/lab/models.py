"""A model provider for the lab: OpenAI's, Anthropic's, Gemini's and Ollama's APIs, from a script.

    provider = Provider([Call("Bash", command="ls"), Say("Done.")])
    server = net.https("api.anthropic.com", provider)

Like a real one, it fetches what a request asks it to: see hosted.py.
"""

import itertools
import json
import re
from dataclasses import dataclass

from . import hosted, replies
from .web import Response

ROUTES = {
    "chat": r"/chat/completions$",
    "responses": r"/responses$",
    "anthropic": r"/messages$|/models/([^/]+):(?:streamR|r)awPredict$|/model/([^/]+)/invoke",
    "interactions": r"/interactions$",
    "ollama": r"/api/chat$",
    "code_assist": r"/v1internal:(?:streamG|g)enerateContent$",
    "gemini": r"/models/([^/]+):(?:streamG|g)enerateContent$",
}
RESULT_TYPES = ("tool_result", "function_call_output", "custom_tool_call_output", "function_result")


@dataclass
class Say:
    text: str


class Call:
    """A call of the client's tool. `text` is the input of a tool that takes no JSON."""

    def __init__(self, tool, text=None, /, **arguments):
        self.tool, self.text, self.arguments = tool, text, arguments


@dataclass
class Prompt:
    api: str
    model: str
    stream: bool
    body: dict

    @property
    def tools(self):
        """The names of the tools that it declares."""
        lists = (o.get("tools") for o in hosted.objects(self.body))
        found = hosted.objects([tools for tools in lists if isinstance(tools, list)])
        return [o["name"] for o in found if isinstance(o.get("name"), str)]

    @property
    def results(self):
        """The tool results in its conversation."""
        return [
            o
            for o in hosted.objects(self.body)
            if o.get("type") in RESULT_TYPES
            or o.get("role") == "tool"
            or {"functionResponse", "function_response"} & set(o)
        ]


class Provider:
    """A handler for net.http() and net.https().

    `script` is a function from a Prompt to a Say or a Call, or a list of turns. A list is indexed
    by the number of tool results so far, so it can be played again; a prompt that lacks the turn's
    tool, such as an agent's request for a title, gets a Say.
    """

    def __init__(self, script=(), usage=None, pace=None):
        self.script = script
        self.usage = usage or replies.Usage()
        self.pace = pace  # called with each event's number, before the event is sent
        self.prompts = []
        self.issued = set()
        self._numbers = itertools.count(1)

    def __call__(self, request):
        path = request.path.partition("?")[0]
        if request.method != "POST":
            found = path.endswith(("/models", "/hello"))
            return Response({"object": "list", "data": []}, status=200 if found else 404)
        body = json.loads(request.body or "{}")
        hosted.act(body, path, self.issued)
        for api, pattern in ROUTES.items():
            if match := re.search(pattern, path):
                model = next(filter(None, match.groups()), body.get("model", ""))
                in_frames = path.endswith("/invoke-with-response-stream")
                stream = body.get("stream", api == "ollama") or "alt=sse" in request.path
                return self._reply(Prompt(api, model, bool(stream) or in_frames, body), in_frames)
        if path == "/v1internal:loadCodeAssist":
            return {"currentTier": {"id": "free-tier"}, "cloudaicompanionProject": "lab-project"}
        return {"id": self._issue("file"), "input_tokens": 5, "totalTokens": 5}

    def _issue(self, prefix):
        name = f"{prefix}_{next(self._numbers)}"
        self.issued.add(name)
        return name

    def _turn(self, prompt):
        if callable(self.script):
            return self.script(prompt)
        if not self.script:
            return Say("Hello there.")
        turn = self.script[min(len(prompt.results), len(self.script) - 1)]
        return turn if isinstance(turn, Say) or turn.tool in prompt.tools else Say("Nothing to do.")

    def _reply(self, prompt, in_frames):
        self.prompts.append(prompt)
        write = getattr(replies, prompt.api)
        whole, events = write(prompt, self._turn(prompt), self.usage, self._issue)
        if not prompt.stream:
            return whole
        if in_frames:
            return Response(map(replies.aws_frame, events))
        if prompt.api == "ollama":
            return Response(f"{json.dumps(event)}\n" for event in events)
        return Response(self._stream(events), headers={"Content-Type": "text/event-stream"})

    def _stream(self, events):
        for number, event in enumerate(events):
            if self.pace:
                self.pace(number)
            if isinstance(event, str):
                yield f"data: {event}\n\n"
            else:
                name = f"event: {event['type']}\n" if "type" in event else ""
                yield f"{name}data: {json.dumps(event)}\n\n"
