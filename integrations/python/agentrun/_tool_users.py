"""Inspect's tools in a sandbox, for a user other than the default one.

`exec_remote`, `bash_session` and `text_editor` send JSON-RPC requests to a program that Inspect
puts in the sandbox, which calls setuid for a request that names a user. Where a sandbox has one
uid, that call changes nothing. So such a request goes to a server of that user's own, which
agentrun starts as that user, and later requests for the same job or session follow it there.
"""

from __future__ import annotations

import json
import posixpath
from dataclasses import dataclass
from typing import Any

from ._results import Facts

PROGRAM = "inspect-sandbox-tools"
SERVER_DIRECTORY = "INSPECT_SANDBOX_TOOLS_DIR"
CHUNK = "__inspect_json_rpc_response_chunk__"
METHODS = ("exec_remote", "bash_session", "text_editor", CHUNK)


@dataclass
class Request:
    user: str | None
    text: str
    env: dict[str, str]


def _object(text: Any) -> Facts:
    try:
        value = json.loads(text)
    except (TypeError, ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _part(message: Facts, key: str) -> Facts:
    part = message.get(key)
    return part if isinstance(part, dict) else {}


class ToolUsers:
    def __init__(self) -> None:
        self._servers: dict[str, str] = {}
        self._owners: dict[tuple[str, str], str | None] = {}

    def route(self, cmd: list[str], text: str | bytes | None) -> Request | None:
        """Return what to send and as whom, if this command is a request for another user."""
        if cmd[1:] != ["exec"] or posixpath.basename(cmd[0]) != PROGRAM:
            return None
        message = _object(text)
        method, params = str(message.get("method")), _part(message, "params")
        if not method.startswith(METHODS):
            return None
        user = params.pop("user", None) or params.pop("_run_as", None)
        for key in "job_key", "pid", "handle":
            user = user or self._owners.get((key, str(params.get(key))))
        if "@" in (session := str(params.get("session_name"))):
            params["session_name"], _, user = session.partition("@")
        if user is None and method == "exec_remote_start":
            return Request(None, json.dumps(message), {})  # its pid may once have been another's
        if not isinstance(user, str):
            return None
        if "job_key" in params:
            self._owners["job_key", str(params["job_key"])] = user
        server = self._servers.setdefault(user, f"/var/tmp/.inspect-tools-{len(self._servers)}")
        return Request(user, json.dumps(message), {SERVER_DIRECTORY: server})

    def answer(self, request: Request, text: str) -> str:
        """Note what the response begins. Each server counts its sessions, so they get the user."""
        message = _object(text)
        result = _part(message, "result")
        for key, part in ("pid", result), ("handle", _part(message, CHUNK)):
            if key in part:
                self._owners[key, str(part[key])] = request.user
        if "session_name" not in result:
            return text
        result["session_name"] = f"{result['session_name']}@{request.user}"
        return json.dumps(message)
