"""The Inspect sandbox provider, `sandbox="agentrun"`. See docs/harnesses.md."""

from __future__ import annotations

import contextlib
import errno
import functools
import logging
import os
import shlex
import subprocess
import sys
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, overload

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.log import transcript
from inspect_ai.solver._task_state import sample_state
from inspect_ai.util import (
    ComposeConfig,
    ExecResult,
    OutputLimitExceededError,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxEnvironmentSpec,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    is_dockerfile,
    sandboxenv,
)

from ._compose import POLICY_FILE
from ._group import Group, Member
from ._harness import status_of_unstarted
from ._inspect_task import (
    COMPOSE_FILES,
    add_network,
    default_services,
    is_compose_file,
    read_services,
)
from ._operator import Operator, resolve
from ._options import StrPath
from ._program import program
from ._results import Error, Facts, SandboxEnded
from ._service import Service
from ._tally import Tally
from ._tool_users import ToolUsers

logger = logging.getLogger(__name__)


@functools.cache
def _warn_once(message: str) -> None:
    logger.warning("agentrun: %s", message)


def _declared_for_docker() -> SandboxEnvironmentSpec | None:
    """The sandbox that the running sample or its task declares, if that is Docker.

    Inspect passes a provider only the result of `--sandbox agentrun`, and has no call that gives
    the task. Both are arguments of the function that runs the sample, further up the stack.
    """
    for frame, _ in traceback.walk_stack(None):
        if {"task", "sample"} <= set(frame.f_code.co_varnames + frame.f_code.co_cellvars):
            task, sample = frame.f_locals.get("task"), frame.f_locals.get("sample")
            if isinstance(task, Task) and isinstance(sample, Sample):
                declared = task.sandbox or sample.sandbox
                return declared if declared and declared.type == "docker" else None
    return None


def _is_docker_config(config: object) -> bool:
    return not isinstance(config, str) or is_dockerfile(config) or is_compose_file(Path(config))


def _docker_services(config: SandboxEnvironmentConfigType | None, metadata: Facts) -> list[Service]:
    variables = dict(os.environ)
    for key, value in metadata.items():
        variables[f"SAMPLE_METADATA_{key.replace(' ', '_').upper()}"] = str(value)
    if isinstance(config, str):
        path = Path(config).absolute()
        return read_services(path, path.parent, variables)
    if isinstance(config, ComposeConfig):
        document = config.model_dump(by_alias=True, exclude_none=True)
        return read_services(document, Path.cwd(), variables)
    raise Error(f"expected a policy, a Compose file or a Dockerfile, not {type(config)}")


async def _services(
    config: SandboxEnvironmentConfigType | None, metadata: Facts, operator: Operator
) -> list[Service]:
    """A task that was written for Docker never gets the host's folders in place of an image."""
    if config is not None and _is_docker_config(config):
        return _docker_services(config, metadata)
    policies: list[StrPath] = [config] if isinstance(config, str) else []
    declared = _declared_for_docker()
    every = [*policies, *operator.policies]
    if declared is None or every and (await resolve(every))["sandbox"]["root"] != "host":
        return [Service("default", policies=policies)]
    if declared.config is None:
        services = default_services()
    else:
        services = _docker_services(declared.config, metadata)
    known = {str(policy) for policy in services[0].policies}
    services[0].policies += [policy for policy in policies if policy not in known]
    return services


def _hosted_tools() -> list[str]:
    """Tools offered to the model so far that act from outside the sandbox."""
    names = set()
    for event in transcript().events:
        for tool in event.tools if event.event == "model" else []:
            options = tool.options or {}
            if options.get("__internal_tool_type__") in ("web_search", "code_execution") or (
                tool.name.startswith("mcp_server_") and "url" in options
            ):
                names.add(tool.name)
    return sorted(names)


def _log_accounts(accounts: dict[str, Facts]) -> None:
    """Put what each sandbox could reach, and was refused, on the sample and on its scores."""
    if (state := sample_state()) is None:
        return
    if hosted := _hosted_tools():
        _warn_once(
            f"the model is offered {', '.join(hosted)}, which can reach the web from outside the "
            "sandbox. The policy, the egress hash and the record do not cover that."
        )
    default = next(iter(accounts.values()))
    summary = {
        "egress_hash": default.get("egress_hash"),
        "users": default.get("users"),
        "denials": sum(account.get("denials", 0) for account in accounts.values()),
        "inference": "external",
        "hosted_tools": hosted,
    }
    state.metadata["agentrun"] = summary | {"sandboxes": accounts}
    for score in (state.scores or {}).values():
        score.metadata = {**(score.metadata or {}), "agentrun": summary}


@contextlib.contextmanager
def _while_alive() -> Iterator[None]:
    try:
        yield
    except SandboxEnded as ended:
        raise SandboxUnavailableError(str(ended)) from ended


@sandboxenv(name="agentrun")
class AgentrunSandboxEnvironment(SandboxEnvironment):
    """One sandbox of a sample. `sandbox` is the AsyncSandbox, for `set_policy` and the like."""

    _tally = Tally("inspect")

    def __init__(self, group: Group, member: Member) -> None:
        super().__init__()
        self._group = group
        self._service = member.service
        self._has_many_users = member.has_many_users
        self._tool_users = ToolUsers()
        self.sandbox = member.sandbox

    @classmethod
    def config_files(cls) -> list[str]:
        return [*COMPOSE_FILES, "Dockerfile", POLICY_FILE]

    @classmethod
    def is_docker_compatible(cls) -> bool:
        return True

    def default_polling_interval(self) -> float:
        return 0.2

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        """All that can refuse a task is here, and not in task_init, where it would end the job."""
        operator = await Operator.from_environment()
        services = await _services(config, metadata, operator)
        for service in services:
            await add_network(service, operator)
        group = Group(cls._tally.prefix, services, operator, _warn_once)
        await group.start()
        cls._tally.started += 1
        return {name: cls(group, member) for name, member in group.members.items()}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        accounts = await next(iter(environments.values())).as_type(cls)._group.stop()
        cls._tally.add(accounts.values())
        _log_accounts(accounts)

    @classmethod
    async def task_cleanup(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool
    ) -> None:
        """Inspect calls this once for each configuration, when the whole evaluation has ended."""
        tally, cls._tally = cls._tally, Tally("inspect")
        print(tally.summary(), end="", file=sys.stderr)
        if not cleanup:
            _warn_once(
                "without sandbox cleanup, the log has no egress hash or denials. The sandboxes "
                "still end with Inspect; `agentrun ps -a` lists their records."
            )

    async def _exec(
        self,
        cmd: list[str],
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        **options: Any,
    ) -> ExecResult[str]:
        try:
            with _while_alive():
                job = await self.sandbox.exec(
                    cmd,
                    text=True,
                    env={**self._service.env, **(env or {})},
                    user=user or self._service.user,
                    output_limit=SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE,
                    **options,
                )
        except subprocess.TimeoutExpired as late:
            message = f"Command timed out after {late.timeout} seconds"
            output = f"{late.stdout!s}{late.stderr!s}"
            raise SandboxTimeoutError(message, output or None, reason="command") from None
        except OSError as error:
            if error.errno == errno.EACCES:
                raise
            return ExecResult(False, status_of_unstarted(error), "", f"{error.strerror}\n")
        if job.truncated:
            limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR
            raise OutputLimitExceededError(limit, job.stdout + job.stderr)
        return ExecResult(job.returncode == 0, job.returncode, job.stdout, job.stderr)

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        # Inspect names root for its tools only where root can really become another user.
        if user is not None or (request := self._tool_users.route(cmd, input)) is None:
            return await self._exec(cmd, env, user, input=input, cwd=cwd, timeout=timeout)
        env = {**(env or {}), **request.env}
        done = await self._exec(
            cmd, env, request.user, input=request.text, cwd=cwd, timeout=timeout
        )
        done.stdout = self._tool_users.answer(request, done.stdout)
        return done

    def _file_user(self, user: str | None) -> str | None:
        """Inspect wants a named user's permissions enforced, or else a refusal."""
        if user not in (None, "root", "0") and not self._has_many_users:
            raise SandboxUserUnsupportedError(
                f"cannot use files with the permissions of {user!r}: "
                "this sandbox has one user, who owns every file. See `agentrun doctor`"
            )
        return user or self._service.user

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        with _while_alive():
            await self.sandbox.write_file(file, contents, user=self._file_user(user))

    @overload
    async def read_file(
        self, file: str, text: Literal[True] = True, *, user: str | None = None
    ) -> str: ...
    @overload
    async def read_file(
        self, file: str, text: Literal[False], *, user: str | None = None
    ) -> bytes: ...
    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        try:
            with _while_alive():
                data = await self.sandbox.read_file(file, limit=limit, user=self._file_user(user))
        except OSError as error:
            if error.errno != errno.EFBIG:
                raise
            spelled = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR
            raise OutputLimitExceededError(spelled, None) from None
        return data.decode() if text else data

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        flags = [f"--user={name}"] if (name := user or self._service.user) else []
        command = [program(), "exec", self.sandbox.id, "--tty", *flags, "--", "bash", "-l"]
        return SandboxConnection(type="agentrun", command=shlex.join(command))
