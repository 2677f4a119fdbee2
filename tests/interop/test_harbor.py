"""The installed Harbor, with agentrun as its environment."""

import json
import re
import shutil
import textwrap

import pytest

from lab import images
from many_users import needs_many

# Each phase asks every host for /PHASE.
VISIT = """#!/bin/bash
for host in listed.test other.test; do
    (exec 3<>/dev/tcp/$host/80 && printf 'GET /{} HTTP/1.1\\r\\n' >&3 &&
        printf 'Host: %s\\r\\nConnection: close\\r\\n\\r\\n' $host >&3 && cat <&3)
done
"""
MODES = {
    "public": 'network_mode = "public"',
    "allowlist": 'network_mode = "allowlist"\n'
    'allowed_hosts = ["listed.test", "*.lab.test", "2001:db8:2::/48", "2001:db8:3::1"]',
    "no-network": 'network_mode = "no-network"',
}
REACH = {"public": ["listed.test", "other.test"], "allowlist": ["listed.test"], "no-network": []}


@pytest.fixture
def trial(user, harness):
    user.env |= {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    user.write("task/instruction.md", "Write the greeting to answer.")
    user.write("task/solution/solve.sh", VISIT.format("agent") + "echo $GREETING >answer")
    grade = '[ "$(cat /app/answer)" = hello ]; echo $((1 - $?)) >/logs/verifier/reward.txt'
    user.write("task/tests/test.sh", VISIT.format("verifier") + grade)

    def trial(config, *flags):
        user.write("task/task.toml", config)
        job = f"job{len(list(user.workspace.glob('jobs/*')))}"
        argv = ["-c", "from harbor.cli.main import app; app()", "run", "-p", "task", "-a", "oracle"]
        argv += ["--env", "agentrun.harbor:Environment", "--job-name", job, *flags]
        done = user.host(harness("harbor"), *argv, timeout=280)
        results = list(user.workspace.glob(f"jobs/{job}/*/result.json"))
        assert results, done.stdout + done.stderr
        assert user.run("ps", "--json", status=0).stdout == ""
        return json.loads(results[0].read_text()), results[0].parent

    return trial


@pytest.mark.parametrize(
    ("initial", "agent", "verifier"),
    [("public", "allowlist", "no-network"), ("no-network", "public", "allowlist")],
)
def test_a_task_to_its_reward_with_a_mode_for_each_phase(
    trial, user, net, lab, initial, agent, verifier
):
    hosts = [net.http("listed.test"), net.http("other.test")]
    images.add(user, "team_task_1", Entrypoint=["sh", "-c", 'touch /up; exec "$@"', "-"])
    user.write("task/environment/setup.sh", VISIT.format("setup") + "test -e /up")
    result, folder = trial(f"""
        [environment]
        docker_image = "team/task:1"
        workdir = "/app"
        memory_mb = 512
        storage_mb = 1024
        cpus = 1
        env = {{GREETING = "hello"}}
        healthcheck = {{command = "bash setup.sh"}}
        {MODES[initial]}
        [agent]
        {MODES[agent]}
        [verifier]
        {MODES[verifier]}
    """)
    assert result["exception_info"] is None
    assert result["verifier_result"]["rewards"] == {"reward": 1}
    for phase, mode in {"/setup": initial, "/agent": agent, "/verifier": verifier}.items():
        assert [h.name for h in hosts if phase in [q.path for q in h.requests]] == REACH[mode]
    written = json.loads((folder / "agentrun.json").read_text())
    fixture = json.loads((lab.source / "tests/fixtures/harbor-accounts-v1.json").read_text())
    [account], [known] = written["sessions"].values(), fixture["sessions"].values()
    assert written["format"] == fixture["format"]
    assert all(type(account[key]) is type(value) for key, value in known.items())
    assert account["denied"].keys() == {"listed.test", "other.test"}
    assert account["widened"] and len(account["phases"]) == 4


def test_a_task_that_cannot_be_built_says_what_to_import_and_then_runs(trial, user, net):
    mapped, service = net.http("mapped.test"), net.http("other.test")
    policy = user.policy(f"""
        [network]
        map = listed.test:80 -> {mapped.address}:80
        [service other]
        host = other.test
        allow = GET /**
    """)
    user.write("task/environment/Dockerfile", "NO SUCH INSTRUCTION\n")
    config = f"[environment]\n{MODES['no-network']}"
    result, _ = trial(config)
    name = re.search(r"image import (\S+) -", result["exception_info"]["exception_message"])[1]
    images.add(user, name, images.entry("app/"), WorkingDir="/app", Env=["GREETING=hello"])

    result, folder = trial(config, "--ek", f"policy={policy}")
    assert result["verifier_result"]["rewards"] == {"reward": 1}
    [account] = json.loads((folder / "agentrun.json").read_text())["sessions"].values()
    assert mapped.connections == service.connections == [] and not account.get("widened")

    trial(f"{config}\n[agent]\n{MODES['public']}", "--ek", f"policy={policy}")
    assert [q.path for q in mapped.requests] == [q.path for q in service.requests] == ["/agent"]


def test_a_task_with_several_services(trial, user, net, image_calls):
    hosts = [net.http("listed.test"), net.http("other.test")]
    mapped = net.http("mapped.test")
    rules = f"deny = other.test\nmap = mapped.test:80 -> {mapped.address}:80"
    user.env["AGENTRUN_POLICY"] = str(user.policy(f"[network]\n{rules}"))
    user.write("task/environment/Dockerfile", "FROM base\n")
    user.write("task/environment/fill/Dockerfile", "FROM base AS fill\n")
    compose = """
        services:
          main:
            depends_on: {web: {condition: service_healthy}}
            environment: [PAGE=word]
          fill:
            build: fill
            command: bash -c '(echo >/dev/tcp/mapped.test/80); echo $WORD >/shared/word'
            network_mode: none
            volumes: ["shared:/shared"]
          web:
            command: python3 -m http.server -d /srv/shared 80
            volumes: ["shared:/srv/shared:ro"]
            healthcheck: {test: curl -sf localhost/word, interval: 1s, retries: 60}
            depends_on: {fill: {condition: service_completed_successfully}}
        volumes: {shared: }
    """
    user.write("task/environment/docker-compose.yaml", textwrap.dedent(compose))
    fetch = "exec 3<>/dev/tcp/web/80; printf 'GET /%s HTTP/1.0\\r\\n\\r\\n' $PAGE >&3\n"
    fetch += "while read line; do echo $line >answer; done <&3"
    user.write("task/solution/solve.sh", VISIT.format("agent") + fetch)
    result, folder = trial(f"""
        artifacts = [{{source = "/shared/word", service = "fill"}}]
        [environment]
        env = {{WORD = "hello"}}
        {MODES["public"]}
        [agent]
        {MODES["no-network"]}
    """)
    assert result["exception_info"] is None
    assert result["verifier_result"]["rewards"] == {"reward": 1}
    assert [[q.path for q in host.requests] for host in hosts] == [["/verifier"], []]
    assert [path.read_text() for path in folder.glob("artifacts/**/word")] == ["hello\n"]
    [account] = json.loads((folder / "agentrun.json").read_text())["sessions"].values()
    assert account["services"].keys() == {"fill", "web"}
    assert len(account["services"]["web"]["phases"]) == len(account["phases"]) == 2
    assert mapped.connections == []
    assert [call.split()[1] for call in image_calls()] == ["build", "build"]


@needs_many
def test_an_agent_that_is_not_root(trial, user, net):
    passwd = "root:x:0:0::/root:/bin/sh\nagent:x:1000:1000::/tmp:/bin/sh\n"
    files = [images.entry("app/", uid=1000), images.entry("expected", "hello\n", mode=0o600)]
    images.add(user, "task", images.entry("etc/passwd", passwd), *files, WorkingDir="/app")
    user.write("task/environment/README", "")
    solve = "umask 77; mkdir /logs/agent/own; cat /expected >/logs/agent/own/seen 2>&1\n"
    user.write("task/solution/solve.sh", f"#!/bin/bash\n{solve}echo hello >answer")
    result, folder = trial('[environment]\ndocker_image = "task"\n[agent]\nuser = "agent"')
    assert result["exception_info"] is None
    assert result["verifier_result"]["rewards"] == {"reward": 1}
    assert "Permission denied" in (folder / "agent/own/seen").read_text()
    assert {path.lstat().st_uid for path in folder.rglob("*")} == {user.uid}


def test_a_refused_task_fails_alone(trial, user, harness, image_calls):
    configs = {"good": 'env = {GREETING = "hello"}', "gpu": "gpus = 1", "privileged": ""}
    for name, config in configs.items():
        shutil.copytree(user.workspace / "task", user.workspace / "set" / name)
        user.write(f"set/{name}/task.toml", f"[environment]\n{config}")
        user.write(f"set/{name}/environment/Dockerfile", "FROM base\n")
    compose = "services:\n  main:\n    privileged: true\n"
    user.write("set/privileged/environment/docker-compose.yaml", compose)
    user.host(harness("harbor"), "-m", "agentrun", "prepare", "set/good", status=0)
    argv = ["-c", "from harbor.cli.main import app; app()", "run", "-p", "set", "-a", "oracle"]
    user.host(harness("harbor"), *argv, "--env", "agentrun.harbor:Environment", timeout=280)
    paths = user.workspace.glob("jobs/*/*/result.json")
    results = {path.parent.name.split("__")[0]: json.loads(path.read_text()) for path in paths}
    assert results["good"]["verifier_result"]["rewards"] == {"reward": 1}
    assert "gpu" in results["gpu"]["exception_info"]["exception_message"].lower()
    message = results["privileged"]["exception_info"]["exception_message"]
    assert "docker-compose.yaml:3: service main: `privileged`" in message
    assert len(image_calls()) == 1
