"""A connection to a run's control socket. See docs/library.md."""

from __future__ import annotations

import array
import contextlib
import errno
import json
import os
import socket
import struct
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from ._results import Error, Facts, SandboxEnded
from ._steps import Steps, Wait

VERSION = struct.pack("=I", 1)
MESSAGE_MAX = len(VERSION) + (64 << 10)
BACKLOG_RETRY = 0.01  # seconds


def scratch_file() -> BinaryIO:
    if hasattr(os, "memfd_create"):  # not in every build of Python
        return open(os.memfd_create("agentrun"), "w+b")
    return tempfile.TemporaryFile()


def result_of_ended(directory: Path) -> Facts:
    try:
        result: Facts = json.loads((directory / "result.json").read_bytes())
    except FileNotFoundError:
        return {
            "format": 1,
            "run": directory.name,
            "outcome": "error",
            "reason": "crashed",
            "message": "the supervisor died and left no result",
            "exit_code": 125,
        }
    return result


class Connection:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.setblocking(False)
        self.fd = self.socket.fileno()

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *_: object) -> None:
        # A child that was forked meanwhile holds the socket too.
        with self.socket, contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def _try_to_connect(self) -> bool:
        try:
            directory = os.open(self.directory, os.O_PATH)
            try:
                self.socket.connect(f"/proc/self/fd/{directory}/control")
            finally:
                os.close(directory)
        except BlockingIOError:
            return False
        except (FileNotFoundError, ConnectionRefusedError):
            raise SandboxEnded(result_of_ended(self.directory)) from None
        return True

    def connect(self) -> Steps[None]:
        while not self._try_to_connect():
            yield Wait(timeout=BACKLOG_RETRY)

    def send(self, request: Facts, fds: Sequence[int] = ()) -> None:
        """If the run has ended, the next `receive` says so."""
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", fds))] if fds else []
        with contextlib.suppress(ConnectionError):
            self.socket.sendmsg(
                [VERSION, json.dumps(request).encode()], rights, socket.MSG_NOSIGNAL
            )

    def receive(self) -> Steps[Facts]:
        while True:
            try:
                message = self.socket.recv(MESSAGE_MAX)
                break
            except BlockingIOError:
                yield Wait([self.fd])
            except ConnectionResetError:  # reported once, ahead of the last message
                pass
        if not message:
            raise SandboxEnded(result_of_ended(self.directory))
        if not message.startswith(VERSION):
            raise Error("the sandbox belongs to another version of agentrun")
        answer: Facts = json.loads(message[len(VERSION) :])
        if "error" not in answer:
            return answer
        if answer.get("errno") == errno.ESHUTDOWN:
            raise SandboxEnded(answer.get("result") or result_of_ended(self.directory))
        raise Error(answer["error"])


def ask(directory: Path, request: Facts) -> Steps[Facts]:
    with Connection(directory) as connection:
        yield from connection.connect()
        connection.send(request)
        return (yield from connection.receive())
