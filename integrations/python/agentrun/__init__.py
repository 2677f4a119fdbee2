"""Run commands and agents in agentrun's sandbox. See docs/sandboxes.md."""

from ._aio import AsyncSandbox
from ._options import JobOptions, Options
from ._program import program
from ._results import Completed, CompletedJob, CompletedRun, Error, Facts, SandboxEnded
from ._run import run
from ._sync import Sandbox

__all__ = [
    "AsyncSandbox",
    "Completed",
    "CompletedJob",
    "CompletedRun",
    "Error",
    "Facts",
    "JobOptions",
    "Options",
    "Sandbox",
    "SandboxEnded",
    "program",
    "run",
]
