"""The sandboxes of one sample or trial: started in the order of their dependencies, and stopped."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import shlex
import subprocess
import time
import uuid
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any

from ._aio import AsyncSandbox
from ._harness import BASE_POLICY, Settings, add_mount, conclude, root_settings, user_of
from ._operator import Operator, resolve
from ._options import StrPath, flags_of
from ._results import Error, Facts, SandboxEnded
from ._service import COMPLETED, CONDITIONS, HEALTHY, STARTED, Service
from ._steps import drive
from ._users import MANY_POLICY, REFUSAL, warn_of_one_user, why_not_many
from ._volumes import Volumes

GVISOR_POLICY = BASE_POLICY.with_name("gvisor.ini")
COMPLAINT_MAX = 2000  # bytes of a failed command's output
HEALTH_INTERVAL, HEALTH_DELAY_MAX = 0.2, 5.0  # seconds
RESTART_DELAY, RESTART_DELAY_MAX = 0.1, 60.0


async def _all_or_none(work: Iterable[Coroutine[Any, Any, None]]) -> None:
    """The first failure cancels the rest, and is raised once they have ended."""
    tasks = [asyncio.create_task(coroutine) for coroutine in work]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class ServiceSandbox(AsyncSandbox):
    def pin(self, cpus: str) -> None:
        """Every process of the sandbox inherits the processors of the command that starts it."""
        self._caller = dataclasses.replace(self._caller, wrapper=("taskset", "--cpu-list", cpus))

    async def set_policies(self, policies: list[StrPath], settings: Settings) -> None:
        flags = flags_of({"policy": policies, "settings": settings})
        await drive(self._call_live(["policy", "set", *flags, "--", self.id, str(BASE_POLICY)]))


class Member:
    """A service and its sandbox."""

    sandbox: ServiceSandbox

    def __init__(self, service: Service, warn: Callable[[str], object]) -> None:
        self.service = service
        self.image: Facts = {}
        self.is_started = False
        self.has_many_users = False
        self._base_policies: list[StrPath] = [BASE_POLICY]
        self._default_policies: list[StrPath] = []
        self._why_one_user = ""
        self.reached = {condition: asyncio.Event() for condition in CONDITIONS}
        self._warn = warn
        self._command: asyncio.Task[None] | None = None
        self._failure = ""

    def warn(self, message: str) -> None:
        self._warn(f"service {self.service.name}: {message}")

    async def obtain_image(self) -> None:
        if self.service.image:
            self.image = await self.service.image.require()
            self.service.settings |= root_settings(self.image)
            self.service.user = self.service.user or user_of(self.image)
        self.service.health = self.service.health.completed_by(self.image)

    async def choose_users(self, operator: Operator) -> None:
        """A sandbox that has a root gets real users, unless a policy or the machine says no."""
        policies = [*self.service.policies, *operator.policies]
        asked = (await resolve(policies))["sandbox"] if policies else {}
        self.has_many_users = asked.get("users") == "many"
        if under_gvisor := asked.get("kernel") == "gvisor":
            self._adapt_to_gvisor()
        if self.has_many_users or not (self.image or asked.get("user") == "root"):
            return
        if policies and (await resolve([MANY_POLICY, *policies]))["sandbox"]["users"] != "many":
            return
        if reason := "sandbox.kernel = gvisor has one user" if under_gvisor else why_not_many():
            self._settle_for_one_user(reason)
        else:
            self.has_many_users, self._default_policies = True, [MANY_POLICY]

    def _adapt_to_gvisor(self) -> None:
        self._base_policies = [BASE_POLICY, GVISOR_POLICY]
        if "limits.memory" in self.service.settings:
            self.warn("under gVisor, passing the memory limit ends the sandbox, not one process")

    def _settle_for_one_user(self, reason: str) -> None:
        self.has_many_users, self._default_policies, self._why_one_user = False, [], reason
        warn_of_one_user(reason)

    async def launch(self, group: str, operator: Operator) -> None:
        try:
            await self._start(group, operator)
        except Error as error:
            # Some settings of a task's own policy exclude many users.
            if not (self._default_policies and REFUSAL in str(error)):
                raise
            self._settle_for_one_user(str(error))
            await self._start(group, operator)

    async def _start(self, group: str, operator: Operator) -> None:
        service = self.service
        if service.user and not self.has_many_users:
            service.user = service.user.partition(":")[0]
        defaults = [*self._base_policies, *self._default_policies]
        self.sandbox = ServiceSandbox(
            policy=[*defaults, *service.policies, *operator.policies],
            settings=operator.overrule(service.settings),
            name=service.name,
            group=group,
            record=operator.records,
        )
        if service.cpuset:
            self.sandbox.pin(service.cpuset)
        await self.sandbox.start()
        self.is_started = True

    async def require_user(self) -> None:
        """Without its default user, every command of a task would fail, and be scored."""
        if (user := self.service.user) is None:
            return
        try:
            await self.sandbox.read_file("/", user=user)
        except IsADirectoryError:
            return
        except OSError as error:
            raise Error(f"cannot run as {user}: {error.strerror}. Add it to the image") from None

    async def _run_once(self, argv: list[str]) -> str:
        """Return what went wrong, if anything did."""
        try:
            job = await self.sandbox.exec(
                argv,
                text=True,
                env=self.service.env,
                user=self.service.user,
                merge_output=True,
                output_limit=COMPLAINT_MAX,
            )
        except OSError as error:
            return str(error)
        return f"{argv[0]} exited with {job.returncode}: {job.stdout!r}" if job.returncode else ""

    async def _serve(self, argv: list[str]) -> None:
        """Run the service's own command, and again after a failure if it has `restart`."""
        delay, left = RESTART_DELAY, self.service.restarts
        try:
            while failure := await self._run_once(argv):
                self._failure = failure
                await self.sandbox.status()  # raises if the command only ended with its sandbox
                self.warn(failure)
                if left == 0:
                    return
                await asyncio.sleep(delay)
                delay, left = min(2 * delay, RESTART_DELAY_MAX), left and left - 1
            self._failure = ""
        except Error as error:
            self._failure = str(error)
            if not isinstance(error, SandboxEnded):
                self.warn(self._failure)

    def run_command(self) -> None:
        if argv := self.service.argv(self.image):
            self._command = asyncio.create_task(self._serve(argv))

    async def complete(self) -> None:
        if self._command:
            await asyncio.shield(self._command)
        if self._failure:
            raise Error(f"it did not complete: {self._failure}")

    async def become_healthy(self) -> None:
        health = self.service.health
        if not (command := health.command()):
            return
        # Tasks count on Docker's delay: a database passes its check while it is still being filled.
        await asyncio.sleep(min(health.interval, HEALTH_DELAY_MAX))
        deadline = time.monotonic() + health.start_period + health.interval * health.retries
        while True:
            has_died = self._command and self._command.done() and self._failure
            with contextlib.suppress(subprocess.TimeoutExpired, OSError):
                env, user = self.service.env, self.service.user
                job = await self.sandbox.exec(
                    command, env=env, user=user, timeout=health.timeout, output_limit=0
                )
                if job.returncode == 0:
                    return
            if has_died or time.monotonic() > deadline:
                check = shlex.join(command)
                raise Error(f"it is not healthy: `{check}` still fails. {self._failure}".strip())
            await asyncio.sleep(HEALTH_INTERVAL)

    async def stop(self) -> Facts:
        """Return its account."""
        self._warn = lambda _: None
        try:
            account = await conclude(self.sandbox)
            return account | ({"why_one_user": self._why_one_user} if self._why_one_user else {})
        finally:
            if self._command:
                self._command.cancel()


class Group:
    def __init__(
        self,
        prefix: str,
        services: list[Service],
        operator: Operator,
        warn: Callable[[str], object],
    ) -> None:
        self.name = f"{prefix}-{uuid.uuid4().hex[:12]}"
        self.members = {service.name: Member(service, warn) for service in services}
        self.operator = operator
        self._volumes = Volumes()

    async def start(self, set_up: Callable[[Member], Awaitable[None]] | None = None) -> None:
        """Return once every service is healthy, or has completed if another waits for that.

        `set_up` runs in each sandbox before its command. A failure leaves nothing running.
        """
        members = self.members.values()
        try:
            await _all_or_none(member.obtain_image() for member in members)
            await _all_or_none(member.choose_users(self.operator) for member in members)
            for member in members:
                await self._volumes.provide(member.service, member.image, member.has_many_users)
                for warning in member.service.warnings:
                    member.warn(warning)
            await _all_or_none(self._bring_up(member, set_up) for member in members)
        except BaseException:
            # A task of its own, so that it goes on when the caller is cancelled again.
            with contextlib.suppress(Error):
                await asyncio.shield(asyncio.create_task(self.stop()))
            raise

    async def _launch(self, member: Member) -> None:
        settings = member.service.settings
        try:
            await member.launch(self.name, self.operator)
        except Error as error:
            folder = settings.get("sandbox.cwd")
            if not (member.image and str(error).startswith(f"cannot start in {folder},")):
                raise
            # Docker makes a working_dir that the image lacks.
            empty = self._volumes.folder(f"{member.service.name}:{folder}")
            add_mount(settings, empty, str(folder), read_only=False)
            await member.launch(self.name, self.operator)

    async def _bring_up(
        self, member: Member, set_up: Callable[[Member], Awaitable[None]] | None
    ) -> None:
        service = member.service
        for name, condition in service.after.items():
            other = self.members[name]
            if condition == HEALTHY and not other.service.health.command():
                member.warn(f"{name} has no healthcheck, so it counts as healthy once it starts")
            await other.reached[condition].wait()
        try:
            await self._launch(member)
            await member.require_user()
            if set_up:
                await set_up(member)
            member.run_command()
            member.reached[STARTED].set()
            wanted = {other.service.after.get(service.name) for other in self.members.values()}
            if COMPLETED not in wanted or HEALTHY in wanted:
                await member.become_healthy()
                member.reached[HEALTHY].set()
            if COMPLETED in wanted:
                await member.complete()
                member.reached[COMPLETED].set()
        except Error as error:
            raise Error(f"service {service.name}: {error}") from None

    async def stop(self) -> dict[str, Facts]:
        """Return the account of each service that started."""
        started = {name: member for name, member in self.members.items() if member.is_started}
        try:
            accounts = await asyncio.gather(*(member.stop() for member in started.values()))
        finally:
            await self._volumes.remove()
        return dict(zip(started, accounts, strict=True))
