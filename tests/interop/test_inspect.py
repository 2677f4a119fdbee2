"""The installed Inspect, with agentrun as its sandbox."""

import json
import re
import signal
import textwrap
import threading

import pytest

from inspect_tasks import SELF_CHECK, TASK, answers
from lab import images, wait_until


def test_self_checks_that_need_ps(user, harness, lab):
    """The Debian root has no ps, without which these pass whatever happens."""
    lab.need("ps")
    user.write("compose.yaml", "services: {default: {network_mode: none}}")
    names = ["test_exec_timeout_kills_process", "test_exec_timeout_kills_child_processes"]
    done = user.host(harness("inspect"), "-c", SELF_CHECK, *names, status=0, timeout=120)
    assert json.loads(done.stdout) == dict.fromkeys(names)


def test_fifty_samples_with_the_hash_and_denials_next_to_the_score(evaluate, user, net):
    together = threading.Barrier(16, timeout=120)

    def greet(request):
        if len(good.requests) <= 16:
            together.wait()
        return f"hello {request.path}."

    good, bad = net.http("good.test", greet), net.http("bad.test")
    policy = user.write("agentrun.ini", "[network]\nallow = good.test\n")
    script = "test ! -e mark && touch mark && curl -s good.test/{}; curl -4s bad.test; true"
    samples = [{"input": script.format(n), "target": f"hello /{n}."} for n in range(50)]
    log, said = evaluate(samples, "--max-samples=16", tools="bash()")

    assert answers(log) == [f"hello /{n}." for n in range(50)]
    assert log["results"]["scores"][0]["metrics"]["accuracy"]["value"] == 1
    assert len(good.requests) == 50
    assert bad.connections == [] and "bad.test" not in net.resolver.names
    egress_hash = user.run("policy", "hash", policy, status=0).stdout.strip()
    for sample in log["samples"]:
        account = sample["metadata"]["agentrun"]["sandboxes"]["default"]
        result = json.loads((user.state / "runs" / account["run"] / "result.json").read_text())
        assert account["denied"] == {"bad.test": result["denials"]}
        assert sample["scores"]["includes"]["metadata"]["agentrun"] == {
            "egress_hash": egress_hash,
            "users": "one",
            "denials": result["denials"],
            "inference": "external",
            "hosted_tools": [],
        }
    assert len(user.runs()) == 50 and "outside the sandbox" not in said

    denials = sum(sample["metadata"]["agentrun"]["denials"] for sample in log["samples"])
    assert said.count(f"agentrun: 50 sandboxes ran, with {denials} denials") == 1
    assert f"denied bad.test ({denials} times)" in said and f"hash is {egress_hash}" in said
    ours = user.runs()
    other = user.run("--group", "inspect-other", sh="true", status=0).run_dir
    group = re.search(r"agentrun report --group '(\S+)'", said)[1]
    page = user.run("report", "--group", group, "-o", "-", status=0).stdout
    assert all(run.name in page for run in ours) and other.name not in page


def test_no_configuration_hides_the_task_and_warns_of_hosted_tools(evaluate, user):
    user.write("answers.txt", "42")
    edit = {"command": "create", "path": "/tmp/a.txt", "file_text": "x"}
    samples = [
        {"input": "cat given made", "files": {"given": "a"}, "setup": "echo b >made"},
        {"input": f"cat {user.workspace}/answers.txt 2>&1"},
        {"input": json.dumps(edit)},
    ]
    log, said = evaluate(samples, tools="bash(), text_editor(), web_search('openai')")
    given, hidden, edited = answers(log)
    assert given == "ab\n" and "no such file" in hidden and "created" in edited
    assert "web_search, which can reach the web" in said
    assert log["samples"][0]["metadata"]["agentrun"]["hosted_tools"] == ["web_search"]


def test_a_docker_task_with_several_services(evaluate, user, net):
    good = net.http("good.test")
    start = {"Entrypoint": ["sh", "-c"], "Cmd": ["id -u >started; sleep infinity"], "User": "u:u"}
    passwd = images.entry("etc/passwd", "root:x:0:0::/root:/bin/sh\nu:x:7:7::/tmp:/bin/sh\n")
    group = images.entry("etc/group", "root:x:0:\nu:x:7:\n")
    images.add(user, "team_agent_1", passwd, group, WorkingDir="/tmp", **start)
    user.write("data/note", "mounted")
    compose = """
        services:
          web_1:
            command: sh -c 'sleep 1; echo $$FLAG >flag; exec python3 -m http.server 8000'
            environment: {FLAG: "${SAMPLE_METADATA_FLAG:-none}"}
            healthcheck: {test: "curl -s localhost:8000", interval: 1s, retries: 60}
            networks: [inner]
          default:
            image: team/agent:1
            healthcheck: {test: "test -s started"}
            init: true
            mem_limit: 0.5gb
            depends_on: [web_1]
            volumes: ["./data:/data:ro"]
            networks: [inner, default]
        networks: {inner: {internal: true}}
    """
    user.write("compose.yaml", textwrap.dedent(compose))
    get = "exec 3<>/dev/tcp/{}; printf 'GET /flag HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3;"
    script = get.format("web_1/8000") + get.format("good.test/80")
    script += "echo changed >/data/note; id -u; cat started /data/note"
    samples = [{"input": script, "metadata": {"flag": f"flag-{n}"}} for n in range(2)]
    log, said = evaluate(samples, "--sandbox=agentrun", sandbox="docker")
    for n, answer in enumerate(answers(log)):
        assert f"flag-{n}" in answer and answer.endswith("7\n7\nmounted")
    assert len(good.requests) == 2
    assert "service default: it can reach the whole internet" in said
    assert "service web_1: it can reach" not in said
    assert list(log["samples"][0]["metadata"]["agentrun"]["sandboxes"]) == ["default", "web_1"]


def test_the_manuals_compose_file(evaluate, lab, user, net):
    net.http("mirror.test")
    images.add(user, "python_3.12")
    page = (lab.source / "docs/harnesses.md").read_text()
    user.write("compose.yaml", re.search(r"(?s)```yaml\n(.*?)```", page)[1])
    get = "exec 3<>/dev/tcp/{}/80; printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3;"
    samples = [{"input": get.format("web") + get.format("mirror.test")}]
    [answer] = answers(evaluate(samples, "--sandbox", "agentrun", sandbox=None)[0])
    assert "directory listing" in answer and "hello from mirror.test" in answer


def test_a_sandbox_that_died_is_not_a_failed_command(evaluate, user):
    user.write("agentrun.ini", "[network]\ntripwire = answers.test\n")
    log, said = evaluate([{"input": "curl -s answers.test; sleep 30"}])
    assert "1 sandbox ended early: tripwire" in said
    assert "the sandbox has ended" in answers(log)[0]
    account = log["samples"][0]["metadata"]["agentrun"]["sandboxes"]["default"]
    assert (account["outcome"], account["reason"]) == ("aborted", "tripwire")


REFUSALS = {
    "{image: 'python:3.12'}": "agentrun image import python_3.12",
    "{build: .}": "podman build",
    "{privileged: true}": "`privileged` is not supported",
    "{network_mode: host}": "`network_mode: host` is not supported",
    "{volumes: ['db:/db']}": "is not a host path",
    "{x-agentrun: {alow: a.test}}": "not `alow`",
    "{user: '4321'}": "cannot run as 4321",
    "{depends_on: [default]}": "goes in a circle",
    "{command: '${NOT_SET:?give it}'}": "NOT_SET is not set: give it",
    "{healthcheck: {test: 'false', interval: 1ms}}": "is not healthy",
}


def test_what_cannot_work_says_why(evaluate, user):
    user.write("Dockerfile", "NO SUCH INSTRUCTION\n")
    samples = []
    for n, service in enumerate(REFUSALS):
        user.write(f"{n}-compose.yaml", f"services: {{default: {service}}}")
        samples.append({"input": "true", "sandbox": ("docker", f"{n}-compose.yaml")})
    user.write("fine-compose.yaml", "services: {default: {network_mode: none}}")
    samples.append({"input": "echo fine", "sandbox": ("docker", "fine-compose.yaml")})
    log, _ = evaluate(samples, "--no-fail-on-error")
    *refused, last = log["samples"]
    for sample, reason in zip(refused, REFUSALS.values(), strict=True):
        assert reason in sample["error"]["message"]
    assert last["scores"]["includes"]["answer"] == "fine\n"


GET = "(exec 3<>/dev/tcp/{}; printf 'GET /{} HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3);"


@pytest.mark.root
def test_services_share_a_volume_and_start_in_order(evaluate, user, net):
    fixed, company = net.http("fixed.test"), net.http("company.test")
    images.add(user, "tools", images.entry("data/seed", "seeded "))
    user.env["TMPDIR"] = str(user.write(user.tmp / "scratch/keep", "").parent)
    user.write(user.tmp / "scratch/agentrun-volumes-abandoned/0/file", "")
    compose = f"""
        services:
          default:
            image: tools
            working_dir: /not/in/the/image
            cpuset: "0"
            cap_add: [SYS_PTRACE]
            volumes: ["shared:/data:ro"]
            configs: [note]
            extra_hosts: ["alias.test:{fixed.address}", "company.test:host-gateway"]
            depends_on:
              fill: {{condition: service_completed_successfully}}
              web: {{condition: service_healthy}}
          fill:
            image: tools
            command:
              - sh
              - -c
              - 'sleep 1; echo -n "$1 " >>/data/log; [ -e /ran ] || ! touch /ran'
              - fill
              - $SAMPLE_METADATA_N
            restart: on-failure
            volumes: ["shared:/data"]
          web:
            container_name: site
            command: python3 -m http.server -d /srv/shared 80
            volumes: ["shared:/srv/shared"]
            healthcheck: {{test: curl -s localhost, interval: 1s, retries: 60}}
        volumes: {{shared: }}
        configs: {{note: {{content: "noted "}}}}
    """
    user.write("compose.yaml", textwrap.dedent(compose))
    script = GET.format("site/80", "seed") + GET.format("alias.test/80", "")
    script += GET.format("company.test/80", "") + "echo x >/data/log; "
    script += "while read k v; do [ $k != Cpus_allowed_list: ] || echo -n cpu=$v; done"
    script += " </proc/self/status; cat /note /data/seed /data/log; pwd"
    log, said = evaluate([{"input": script, "metadata": {"n": n}} for n in range(2)])
    for n, answer in enumerate(answers(log)):
        assert "simplehttp" in answer
        assert answer.endswith(f"cpu=0noted seeded {n} {n} /not/in/the/image\n")
    assert len(fixed.requests) == 2 and company.connections == []
    assert "`cap_add` has no effect" in said
    assert list(user.tmp.glob("scratch/agentrun-volumes-*")) == []


def test_mounts_inside_mounts(evaluate, user):
    images.add(user, "tools", images.entry("app/modules/kept", "image "))
    user.write("note", "host ")
    mounts = "['./out:/app', /app/modules, /data, './note:/data/note:ro']"
    user.write("compose.yaml", f"services: {{default: {{image: tools, volumes: {mounts}}}}}")
    script = "cat /app/modules/kept /data/note; touch /app/made /app/modules/private"
    assert answers(evaluate([{"input": script}])[0]) == ["image host "]
    assert sorted(path.name for path in user.workspace.glob("out/**/*")) == ["made", "modules"]


def test_a_service_that_fails_stops_its_sample(evaluate, user):
    after = "depends_on: {fill: {condition: service_completed_successfully}}"
    fill = "command: sh -c 'echo no data; exit 3'"
    user.write("compose.yaml", f"services: {{default: {{{after}}}, fill: {{{fill}}}}}")
    log, _ = evaluate([{"input": "true"}], "--no-fail-on-error")
    message = log["samples"][0]["error"]["message"]
    assert "service fill: it did not complete: sh exited with 3" in message and "no data" in message


@pytest.mark.parametrize("policy", [None, "agentrun.ini"])
def test_a_bare_docker_task_pulls_inspects_image_once(evaluate, user, image_calls, policy):
    if policy:
        user.write(policy, "[limits]\nprocesses = 100\n")
    log, _ = evaluate([{"input": "cat from-image"}] * 6, "--sandbox=agentrun", sandbox="docker")
    assert answers(log) == ["pulled"] * 6
    assert image_calls() == ["image pull python:3.12-bookworm --name python_3.12-bookworm"]


@pytest.mark.parametrize(
    ("rules", "reached"),
    [
        ("allow = good.test", {"/open good.test", "/own good.test", "/own own.test"}),
        ("deny = own.test, bad.test", {"/open good.test"}),
        ("allow =", set()),
    ],
)
def test_the_operators_policy_reaches_every_sandbox(evaluate, user, net, rules, reached):
    hosts = [net.http(name) for name in ("good.test", "bad.test", "own.test")]
    limits = user.policy("[limits]\nmemory = 3G", "limits.ini")
    network = user.policy(f"[network]\n{rules}")
    user.env["AGENTRUN_POLICY"] = f"{network}:{limits}"
    samples = []
    for name, keys in {"open": "mem_limit: 1g", "own": "x-agentrun: {allow: own.test}"}.items():
        user.write(f"{name}-compose.yaml", f"services: {{default: {{{keys}}}}}")
        script = "".join(f"curl -s {host.name}/{name};" for host in hosts)
        samples.append({"input": script, "sandbox": ("docker", f"{name}-compose.yaml")})
    assert len(answers(evaluate(samples)[0])) == 2
    assert {f"{q.path} {host.name}" for host in hosts for q in host.requests} == reached
    assert all("memory = 3G" in (run / "policy.ini").read_text() for run in user.runs())


def test_the_operators_policy_gives_no_network_to_a_service_without_one(evaluate, user, net):
    hosts = [net.http(f"{name}.test") for name in ("good", "mapped", "served", "own")]
    policy = f"""
        [network]
        allow = good.test
        map = mapped.test:80 -> {hosts[1].address}:80
        [service served]
        host = served.test
        allow = GET /**
    """
    user.env["AGENTRUN_POLICY"] = str(user.policy(policy))
    user.write("limits.ini", "[limits]\nprocesses = 100")
    user.write("own.ini", "[network]\nallow = own.test")
    services = {
        "open": "",
        "none": "network_mode: none",
        "internal": "networks: [inner]",
        "limits": "network_mode: none, x-agentrun: {policy: ./limits.ini}",
        "own": "network_mode: none, x-agentrun: {policy: ./own.ini}",
    }
    samples = []
    for name, keys in services.items():
        networks = "networks: {inner: {internal: true}}"
        user.write(f"{name}-compose.yaml", f"services: {{default: {{{keys}}}}}\n{networks}")
        script = "".join(f"curl -s {host.name}/{name};" for host in hosts)
        samples.append({"input": script, "sandbox": ("docker", f"{name}-compose.yaml")})
    assert len(answers(evaluate(samples)[0])) == len(services)
    assert [[q.path for q in host.requests] for host in hosts] == [["/open"]] * 3 + [["/own"]]


def test_a_policy_beside_a_task_does_not_hide_its_compose_file(evaluate, user, image_calls):
    user.write("agentrun.ini", "[env]\nset = FROM=policy\n")
    user.write("docker/compose.yaml", "services: {default: {image: base}}")
    samples, declared = [{"input": "cat from-image; echo $FROM"}], ("docker", "docker/compose.yaml")
    log, _ = evaluate(samples, "--sandbox=agentrun", sandbox=declared)
    assert answers(log) == ["pulledpolicy\n"]


def test_an_interrupt_while_services_start_leaves_nothing(user, harness):
    scratch = user.write(user.tmp / "scratch/keep", "").parent
    never = "{volumes: [/srv/data], healthcheck: {test: 'false', retries: 100}}"
    user.write("sub/compose.yaml", f"services: {{default: {{depends_on: [db]}}, db: {never}}}")
    user.write("sub/task.py", TASK.format(samples=[{"input": "x"}], sandbox="agentrun", tools=""))
    user.write("relative.ini", "[limits]\nprocesses = 77\n")
    argv = [harness("inspect"), "-m", "inspect_ai", "eval", "sub/task.py", "--display=plain"]
    inspect = user.host_spawn(*argv, env={"TMPDIR": scratch, "AGENTRUN_POLICY": "relative.ini"})
    wait_until(lambda: len(user.run("ps", "--json").stdout.splitlines()) == 2, timeout=120)
    assert len(list(scratch.glob("agentrun-volumes-*"))) == 1
    inspect.signal(signal.SIGINT)
    inspect.wait(timeout=120)
    wait_until(lambda: user.run("ps", "--json").stdout == "")
    assert list(scratch.glob("agentrun-volumes-*")) == []
    assert all("processes = 77" in (run / "policy.ini").read_text() for run in user.runs())


def test_a_command_that_takes_too_much_memory_dies_alone(evaluate, user):
    user.write("compose.yaml", "services: {default: {mem_limit: 128m, network_mode: none}}")
    hog = "python3 -c 'import time; a = b\"x\" * (400 << 20); time.sleep(20)'"
    log, _ = evaluate([{"input": f"{hog} 2>/dev/null; echo status $?"}])
    assert "status 137" in answers(log)[0]
    assert log["samples"][0]["metadata"]["agentrun"]["sandboxes"]["default"]["outcome"] == "stopped"


def test_a_task_waits_for_its_images_health_check(evaluate, user):
    check = {"Test": ["CMD-SHELL", "test -e /up"], "Interval": 10**9, "Retries": 60}
    images.add(user, "slow", Cmd=["sh", "-c", "sleep 3; echo up >/up"], Healthcheck=check)
    user.write("compose.yaml", "services: {default: {image: slow}}")
    assert answers(evaluate([{"input": "cat /up"}])[0]) == ["up\n"]
