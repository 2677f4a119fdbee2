"""The Harbor environment, `--env agentrun.harbor:Environment`. See docs/harnesses.md."""

from __future__ import annotations

import asyncio
import json
import subprocess
from collections.abc import Callable
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import (
    EnvironmentCapabilities,
    EnvironmentResourceCapabilities,
)
from harbor.environments.definition import COMPOSE_FILE_NAME
from harbor.environments.docker.compose_env import legacy_log_mount_env_vars
from harbor.environments.options import EnvironmentOptions
from harbor.models.task.config import NetworkMode, NetworkPolicy
from harbor.models.trial.config import ResourceMode
from pydantic import Field

from ._aio import AsyncSandbox
from ._group import Group, Member
from ._harbor_task import MAIN, read_services
from ._harness import Settings, add_mount, gpu_names, status_of_unstarted
from ._operator import Operator
from ._options import StrPath
from ._results import Error, SandboxEnded
from ._service import Service
from ._users import reclaim

ACCOUNTS_FILE = "agentrun.json"
OFFLINE_POLICY = Path(__file__).with_name("no-network.ini")


class Options(EnvironmentOptions):
    image: str | None = Field(default=None, description="An image, in place of the task's.")
    policy: str | None = Field(default=None, description="An agentrun policy to apply.")


def _destination(host: str) -> str:
    """Harbor's entries cover every port."""
    address, slash, length = host.partition("/")
    return f"[{address}]{slash}{length}:*" if ":" in address else f"{host}:*"


class Environment(BaseEnvironment):
    options_model = Options
    options: Options
    _group: Group | None = None
    _refusal: Exception | None = None
    _has_phases = False

    @staticmethod
    def type() -> str:
        return "agentrun"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(
            docker_compose=True,
            gpus=True,
            disable_internet=True,
            dynamic_network_policy=True,
            network_allowlist=True,
            network_allowlist_hostnames=True,
            network_allowlist_wildcard_hostnames=True,
            network_allowlist_ipv4_addresses=True,
            network_allowlist_ipv4_cidrs=True,
            network_allowlist_ipv6_addresses=True,
            network_allowlist_ipv6_cidrs=True,
        )

    @classmethod
    def resource_capabilities(cls) -> EnvironmentResourceCapabilities:
        return EnvironmentResourceCapabilities(memory_limit=True, fractional_cpus=True)

    def _member(self, service: str | None = None) -> Member:
        if self._group is None:
            raise Error("the environment has not been started")
        if (member := self._group.members.get(service or MAIN)) is None:
            raise Error(f"the task has no service {service}")
        return member

    @property
    def sandbox(self) -> AsyncSandbox:
        return self._member().sandbox

    def _defer(self, check: Callable[[], None]) -> None:
        """Harbor checks a task in the constructor, where a refusal would end the whole job."""
        try:
            check()
        except (RuntimeError, ValueError) as refusal:
            self._refusal = self._refusal or refusal

    def _validate_definition(self) -> None:
        """start() reads it."""

    def _validate_resource_mode_support(self) -> None:
        self._defer(super()._validate_resource_mode_support)

    def _validate_tpu_support(self) -> None:
        self._defer(super()._validate_tpu_support)

    def _validate_windows_support(self) -> None:
        self._defer(super()._validate_windows_support)

    @property
    def _uses_compose(self) -> bool:
        own = self.environment_dir / COMPOSE_FILE_NAME
        return own.exists() or bool(self.extra_docker_compose_paths)

    def _network(self, service: Service, network: NetworkPolicy, operator: Operator) -> Settings:
        """The task's mode replaces the policy's `allow`. Only a task with phases may widen."""
        allow = [] if operator.clears_allow else [*map(_destination, network.allowed_hosts)]
        if network.network_mode == NetworkMode.PUBLIC:
            allow = operator.public
        allow = allow if service.is_routed else []
        settings: Settings = {"network.allow": ["", *allow], "network.widen": self._has_phases}
        return settings | service.name_rules(allow, operator.policies)

    def _configure_main(self, main: Service) -> None:
        main.policies += filter(None, [self.options.policy])
        if memory := self._resource_limit_value("memory", auto_mode=ResourceMode.LIMIT):
            main.settings.setdefault("limits.memory", f"{memory}M")
        if storage := self._effective_storage_mb:
            main.settings["limits.disk"] = f"{storage}M"
        if gpus := self._effective_gpus:
            main.settings.setdefault("sandbox.devices", [*gpu_names(gpus)])
            if self.task_env_config.gpu_types:
                main.warnings.append("`gpu_types` has no effect: it gets this machine's first GPUs")
        for mount in self._host_mounts:
            if mount["type"] != "bind":
                raise Error(f"the mount at {mount['target']} is not a host path: use a bind mount")
            source = Path(mount["source"]).absolute()
            add_mount(main.settings, source, mount["target"], bool(mount.get("read_only")))
        main.env |= self._startup_env()

    async def start(self, force_build: bool) -> None:
        if self._refusal:
            raise self._refusal
        operator = await Operator.from_environment()
        services = read_services(
            self.environment_dir,
            self.task_env_config,
            self.environment_id,
            self._startup_env() | legacy_log_mount_env_vars(self._host_mounts, host_value="source"),
            overlays=self.extra_docker_compose_paths,
            image=self.options.image,
            force_build=force_build,
        )
        self._has_phases = any(p != self.network_policy for p in self._phase_network_policies)
        self._configure_main(services[0])
        for service in services:
            service.settings |= self._network(service, self.network_policy, operator)
        group = Group("harbor", services, operator, self.logger.warning)
        await group.start(lambda member: self._set_up(member, operator))
        self._group = group
        await self._upload_environment_dir_after_start()

    async def _set_up(self, member: Member, operator: Operator) -> None:
        # A policy's services can only be declared at the start, so they are taken away now.
        is_offline = self._network_disabled or member.service.is_isolated
        if is_offline and (member.service.policies or operator.policies):
            await self._set_mode(member, self.network_policy, operator)
        if member.service.name == MAIN:
            folders = [*self._mount_targets(writable_only=True), self.task_env_config.workdir]
            folders += ["/logs/agent", "/logs/verifier", "/logs/artifacts"]
            mounted = {mount["target"] for mount in self._host_mounts}
            wanted = [folder for folder in folders if folder and folder not in mounted]
            await member.sandbox.exec(["mkdir", "-p", "--", *wanted], check=True)
            if logs := [folder for folder in wanted if folder.startswith("/logs/")]:
                await member.sandbox.exec(["chmod", "777", "--", *logs], check=True)

    async def _set_mode(self, member: Member, network: NetworkPolicy, operator: Operator) -> None:
        policies: list[StrPath] = [*member.service.policies, *operator.policies]
        if network.network_mode == NetworkMode.NO_NETWORK or member.service.is_isolated:
            policies = [*operator.policies, OFFLINE_POLICY] if operator.policies else []
        await member.sandbox.set_policies(
            policies, self._network(member.service, network, operator)
        )

    async def _apply_network_policy(self, network_policy: NetworkPolicy) -> None:
        assert self._group
        for member in self._group.members.values():
            try:
                await self._set_mode(member, network_policy, self._group.operator)
            except SandboxEnded:
                if member.service.name == MAIN:
                    raise

    async def stop_service(self, service: str) -> None:
        await self._member(service).stop()

    async def prepare_logs_for_host(self) -> None:
        """Harbor reads its folders on the host, where another user's files may be closed to it."""
        if self._group is None or not self._member().has_many_users:
            return
        for mount in self._host_mounts:
            try:
                if not mount.get("read_only"):
                    await asyncio.to_thread(reclaim, Path(mount["source"]).absolute())
            except Error as error:  # as when a file vanishes meanwhile
                self.logger.warning(f"other users may own files in {mount['source']}: {error}")

    async def stop(self, delete: bool) -> None:
        """A trial may have several environments, so the file holds each under its session."""
        if self._group is None:
            return
        accounts = await self._group.stop()
        account = accounts.pop(MAIN) | ({"services": accounts} if accounts else {})
        path = self.trial_paths.trial_dir / ACCOUNTS_FILE
        sessions = json.loads(path.read_bytes())["sessions"] if path.exists() else {}
        document = {"format": 1, "sessions": sessions | {self.session_id: account}}
        path.write_text(json.dumps(document, indent=2) + "\n")
        await self.prepare_logs_for_host()

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        cwd, env = cwd or self.task_env_config.workdir, self._merge_env(env)
        argv = ["bash", "-c", command]
        return await self._exec(MAIN, argv, cwd, env, timeout_sec, self._resolve_user(user))

    async def service_exec(
        self,
        command: str,
        *,
        service: str | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        """Another service's image may have no bash."""
        if self.is_main_service(service):
            return await self.exec(command, cwd, env, timeout_sec, user)
        return await self._exec(service, ["sh", "-c", command], cwd, env, timeout_sec, user)

    async def _exec(
        self,
        service: str | None,
        argv: list[str],
        cwd: str | None,
        env: dict[str, str] | None,
        timeout_sec: int | None,
        user: str | int | None,
    ) -> ExecResult:
        member = self._member(service)
        try:
            job = await member.sandbox.exec(
                argv,
                text=True,
                cwd=cwd,
                env=member.service.env | (env or {}),
                user=member.service.user if user is None else user,
                timeout=timeout_sec or None,
            )
        except subprocess.TimeoutExpired:
            raise RuntimeError(f"Command timed out after {timeout_sec} seconds") from None
        except OSError as error:
            return ExecResult(stderr=error.strerror, return_code=status_of_unstarted(error))
        if callback := self._output_callback():
            if job.stdout:
                await callback(job.stdout, "stdout")
            if job.stderr:
                await callback(job.stderr, "stderr")
        return ExecResult(stdout=job.stdout, stderr=job.stderr, return_code=job.returncode)

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        await self.sandbox.copy_in(source_path, target_path)

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        await self.sandbox.copy_in(f"{source_dir}/.", target_dir)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        await self.sandbox.copy_out(source_path, target_path)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        await self.sandbox.copy_out(f"{source_dir}/.", target_dir)

    async def service_download_file(
        self, source_path: str, target_path: Path | str, *, service: str | None = None
    ) -> None:
        await self._member(service).sandbox.copy_out(source_path, target_path)

    async def service_download_dir(
        self, source_dir: str, target_dir: Path | str, *, service: str | None = None
    ) -> None:
        await self._member(service).sandbox.copy_out(f"{source_dir}/.", target_dir)
