"""Our reading of Compose files beside Docker's, and what bad ones are told."""

import json
import re
import textwrap
from pathlib import Path

import pytest

from lab import clients

READER = Path(__file__).with_name("compose_reading.py")


@pytest.fixture
def census(lab):
    return clients.installed(lab, "task-sets", "census")


@pytest.fixture
def read(user, harness, census):
    def read(*files, **env):
        script = user.write(user.tmp / READER.name, READER.read_text())
        argv = [harness("inspect"), script, census / "tools/bin/docker-compose", *files]
        done = user.host(*argv, env=env, status=0, timeout=280)
        return [json.loads(line) for line in done.stdout.splitlines()]

    return read


def test_the_compose_tasks_of_inspect_evals(read, census):
    top = census / "tasks/inspect_evals"
    files = sorted(path for path in top.rglob("*compose*") if path.suffix in (".yaml", ".yml"))
    assert len(files) == 144
    # One task takes these from each sample.
    metadata = {f"SAMPLE_METADATA_IMAGE_{kind}": "task:1" for kind in ("FIXED", "VULNERABLE")}
    rows = read(*files, **metadata)
    refused = {str(Path(r["file"]).relative_to(top)): r["refusal"] for r in rows if r["refusal"]}
    print(
        f"{len(rows) - len(refused)} of {len(rows)} accepted; refused:", *refused.values(), sep="\n"
    )
    for row in rows:
        if isinstance(row["theirs"], str):
            assert isinstance(row["ours"], str), row
        else:
            assert row["ours"] == row["theirs"], row["file"]
    assert len(rows) - len(refused) >= 135
    assert all(re.match(r"\S+\.ya?ml:\d+: ", reason) for reason in refused.values())
    assert "`privileged` is not supported" in refused["core_bench/compose.yaml"]


PROJECT = {
    "compose.yaml": r"""
        include:
          - db/compose.yaml
          - {path: [cache/a.yaml, cache/b.yaml], env_file: cache/vars}
        x-common: &common {image: common, environment: {SHARED: 1}, user: "7"}
        services:
          scalars:
            <<: *common
            image: "scalars:${TAG}"
            command:
            volumes: [/anonymous, "./in:/in/:ro", "data:/data", {type: tmpfs, target: /scratch}]
            environment:
              COUNTRY: NO
              SWITCH: on
              PORTS: 22:22
              VERSION: 3.10
              WHOLE: 1.0
              OCTAL: 0755
              HEX: 0x1f
              TRUTH: True
              EMPTY: ""
              GIVEN:
              ABSENT:
          dollars:
            image: x
            command: sh -c 'echo $1 $$HOME $(date) $ "$GIVEN" 5$'
            entrypoint: []
            environment:
              - A=${ABSENT:-${GIVEN:-no}}/${ABSENT-a}${BLANK-b}${BLANK:-c}
              - B=${GIVEN:+yes}${BLANK:+no}${BLANK+set}${GIVEN:?never}
              - 'C=${ABSENT:-{"a": {"b": 1}}} ${GIVEN}'
              - D=$${GIVEN} $GIVEN.$ABSENT.${FROM_DOT_ENV}
              - E=a=b
              - GIVEN
          child:
            extends: {file: base/base.yaml, service: middle}
            container_name: kid
            cpuset: "0"
            command: [own]
            environment: [B=child]
            volumes: ["./in:/same"]
            cap_add: !reset []
            extra_hosts: ["b.test:203.0.113.2", "c.test=::1"]
            healthcheck: {test: own}
            networks: !override {inner: {aliases: [other]}}
            depends_on: {db: {condition: service_completed_successfully}}
          files:
            image: x
            links: ["db:database"]
            mem_limit: 0.5gb
            env_file: [one.env, {path: absent.env, required: false}, {path: raw.env, format: raw}]
            environment: {WINS: environment}
          debug: {image: x, profiles: [debug]}
          extra: {image: x, profiles: [extra]}
        networks: {inner: {internal: true}, outer: }
        volumes: {data: }
    """,
    ".env": "TAG=1\nFROM_DOT_ENV=${GIVEN}!\nGIVEN=loses\nCOMPOSE_PROFILES=extra\n",
    "one.env": r"""
        # A comment.
        export PLAIN=a b # and another
        SINGLE='$GIVEN'
        DOUBLE="$GIVEN\n\$GIVEN"
        EARLIER=${PLAIN}!
        WINS=file
        GIVEN
    """,
    "raw.env": 'RAW="$GIVEN" # stays\n',
    "in/file": "",
    "base/Dockerfile": "FROM scratch\n",
    "base/base.yaml": """
        services:
          bottom:
            build: {context: ., args: [GIVEN, ABSENT, N=1], target: last}
            command: inherited words
            environment: {A: bottom, B: bottom}
            volumes: ["./:/same:ro", "./:/base:ro"]
            cap_add: [SYS_PTRACE]
            extra_hosts: {a.test: 203.0.113.1}
            healthcheck: {test: [CMD, inherited], interval: 1m30s, retries: 5}
            networks: [outer]
          middle: {extends: bottom, build: {args: {M: 2}}}
    """,
    "db/.env": "DB=postgres\nTAG=loses\n",
    "db/compose.yaml": "services: {db: {image: '$DB:$TAG', volumes: ['.:/db:ro']}}",
    "cache/vars": "CACHE=redis\n",
    "cache/a.yaml": "services: {cache: {image: $CACHE, command: a, environment: [A=1]}}",
    "cache/b.yaml": "services: {cache: {command: b, environment: {B: 2}}}",
}
SAVED_AS = {
    "plain": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_a_project_that_uses_every_form(read, user, saved_as):
    for name, text in PROJECT.items():
        user.write(name, SAVED_AS[saved_as](textwrap.dedent(text)).encode())
    [row] = read(user.workspace / "compose.yaml", GIVEN="given", BLANK="")
    assert row["refusal"] is None
    assert row["ours"] == row["theirs"]
    assert row["ours"].keys() == {"scalars", "dollars", "child", "files", "extra", "db", "cache"}
    assert row["ours"]["dollars"]["command"][2] == 'echo $1 $HOME $(date) $ "given" 5$'
    assert row["ours"]["scalars"]["environment"]["COUNTRY"] == "NO"


# Each is the third line of a file, below "services:" and "  a:".
MISTAKES = {
    "\timage: x": "not valid YAML",
    "    image: x: y": "not valid YAML",
    "    {image: x, image: y}": "`image` is already given at",
    "    image:": "`image` has no value",
    "    image: ${NOT_SET}": "NOT_SET is not set",
    "    image: --help": "is not the name of an image",
    "    image: [x]": "`image` takes one value",
    "    imagee: x": "did you mean `image`?",
    "    command: ${A": "cannot expand",
    "    command: ${1}": "cannot expand",
    "    command: echo 'a": "No closing quotation",
    "    command: !shell x": "unknown tag",
    "    environment: [{A: b}]": "must be text",
    "    environment: {A: [b]}": "takes one value",
    "    env_file: absent.env": "absent.env is missing",
    "    build: absent": "is not a folder",
    "    build: {dockerfile: absent}": "absent is missing",
    "    build: https://git.test/a.git": "must be a folder",
    "    mem_limit: lots": "is not a size",
    "    devices: [/dev/kvm]": "by its CDI name",
    "    gpus: [{count: some}]": "not a whole number",
    "    cpuset: all": "is not a list of processors",
    "    healthcheck: {test: x, interval: 5}": "is not a duration",
    "    healthcheck: {test: [curl, x]}": "CMD or CMD-SHELL",
    "    depends_on: [b]": "which is not a service",
    "    extends: a": "goes in a circle",
    "    extends: {file: absent.yaml, service: a}": "cannot read",
    "    volumes: ['db:/db']": "nor declared",
    "    volumes: ['./absent:/a:ro']": "absent is missing",
    "    volumes: ['.:relative']": "must be an absolute path",
    "    volumes: ['./docker.sock:/docker.sock']": "Docker's socket",
    "    extra_hosts: ['a.test:nowhere']": "is not an IP address",
    "    container_name: 'a:* -> 127.0.0.1, b'": "is not a host name",
    "    privileged: true": "needs a virtual machine",
    "    {}\ninclude: [NAME]": "`include` goes in a circle",
    "    {}\nvolume: {}": "`volume` is not supported at the top",
    "    x-a: &a [*a]": "levels",
}


def prepare(user, harness, *paths):
    argv = [harness("inspect"), "-m", "agentrun", "prepare", "--dry-run", "--json", *paths]
    lines = user.host(*argv, status=1).stdout.splitlines()
    return {report["task"]: report["error"] for report in map(json.loads, lines)}


def test_a_mistake_gets_its_cause_file_and_line(user, harness):
    names = [f"{n}-compose.yaml" for n in range(len(MISTAKES))]
    for name, line in zip(names, MISTAKES, strict=True):
        user.write(name, f"services:\n  a:\n{line}\n".replace("NAME", name))
    user.write("good-compose.yaml", "services:\n  a:\n    privileged: false\n    volumes:\n")
    errors = prepare(user, harness, ".")
    assert errors["good-compose.yaml"] is None
    for name, (line, cause) in zip(names, MISTAKES.items(), strict=True):
        number = 3 + line.count("\n")
        assert errors[name].startswith(f"{user.workspace / name}:{number}: "), errors[name]
        assert cause in errors[name]


def test_a_file_that_expands_without_end_is_refused(user, harness):
    levels = [f"x-{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]" for n in range(12)]
    user.write("aliases/compose.yaml", "\n".join(["x-0: &a0 x", *levels]))
    user.write("deep/compose.yaml", "x-a: " + "[" * 600 + "]" * 600)
    user.write("variables/compose.yaml", "services: {a: {}}")
    user.write("variables/.env", "A=aaaaaaaa\n" + "A=$A$A$A$A\n" * 40)
    user.write("includes/compose.yaml", "include: [0.yaml]")
    for n in range(30):
        user.write(f"includes/{n}.yaml", f"include: [{n + 1}.yaml, {n + 1}.yaml]")
    user.write("includes/30.yaml", "services: {a: {}}")
    errors = prepare(user, harness, ".")
    assert "over 100000 values" in errors["aliases/compose.yaml"]
    assert "64 levels" in errors["deep/compose.yaml"]
    assert ".env:10: with its variables" in errors["variables/compose.yaml"]
    assert "over 256 times" in errors["includes/compose.yaml"]


def test_requests_for_devices_become_cdi_names(user, harness):
    reserved = "deploy: {{resources: {{reservations: {{devices: [{}]}}}}}}".format
    requests = {
        "gpus: all": ["nvidia.com/gpu=all"],
        "devices: [lab.test/card=a]": ["lab.test/card=a"],
        reserved("{driver: nvidia, count: 2}"): ["nvidia.com/gpu=0", "nvidia.com/gpu=1"],
        reserved("{device_ids: ['3']}"): ["nvidia.com/gpu=3"],
        reserved("{driver: cdi, device_ids: [lab.test/card=b]}"): ["lab.test/card=b"],
    }
    services = ", ".join(f"s{n}: {{{request}}}" for n, request in enumerate(requests))
    user.write("compose.yaml", f"services: {{{services}}}")
    argv = [harness("inspect"), "-m", "agentrun", "prepare", "--dry-run", "."]
    said = user.host(*argv, status=0).stdout
    for n, names in enumerate(requests.values()):
        assert f"service s{n}: it needs the devices {names}" in said
