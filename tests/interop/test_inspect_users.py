"""Inspect's tasks with real users, and on a machine that cannot give them."""

import json
import re

import pytest

from inspect_tasks import SELF_CHECK, answers
from lab import images, setups
from many_users import needs_many

pytestmark = needs_many

PASSWD = "root:x:0:0::/root:/bin/sh\nagent:x:1000:1000::/tmp:/bin/sh\n"


def self_check(user, harness):
    """Returns the checks that failed. They want a default user who must obey a file's mode."""
    images.add_debian(user, "debian_12")
    service = "{image: 'debian:12', user: nobody, working_dir: /tmp}"
    user.write("compose.yaml", f"services: {{default: {service}}}")
    done = user.host(harness("inspect"), "-c", SELF_CHECK, status=0, timeout=280)
    results = json.loads(done.stdout)
    assert len(results) >= 46
    return {name: why for name, why in results.items() if why}


def test_self_check_passes_in_full(user, harness):
    assert self_check(user, harness) == {}


def test_self_check_with_one_user(user, harness):
    user.write("agentrun.ini", "[sandbox]\nusers = one")
    failed = self_check(user, harness)
    assert failed.keys() == {"test_read_file_as_user", "test_write_file_as_user"}
    assert all("SandboxUserUnsupportedError" in why for why in failed.values())


def read_the_answer(evaluate, user):
    """Two samples whose agent is not root. Returns what they read, an account and the warnings."""
    files = {"etc/passwd": PASSWD, "question": "question "}
    secret = images.entry("answer", "42", mode=0o600)
    images.add(user, "task", *map(images.entry, files, files.values()), secret)
    user.write("compose.yaml", "services: {default: {image: task, network_mode: none}}")
    log, said = evaluate([{"input": "cat /question /answer 2>&1"}] * 2, tools="bash(user='agent')")
    metadata = log["samples"][1]["metadata"]["agentrun"]
    assert metadata["users"] == metadata["sandboxes"]["default"]["users"]
    return set(answers(log)), metadata["sandboxes"]["default"], said


@pytest.mark.root
def test_a_file_of_roots_is_closed_to_the_agents_user(evaluate, user):
    read, account, said = read_the_answer(evaluate, user)
    assert read == {"question cat: /answer: permission denied\n"}
    assert account["users"] == "many" and "why_one_user" not in account and "one user" not in said


def test_under_gvisor_there_is_one_user_and_the_account_says_so(evaluate, user, lab):
    user.env.update(setups.gvisor_variables(lab))
    user.env["AGENTRUN_POLICY"] = str(user.policy("[sandbox]\nkernel = gvisor"))
    read, account, said = read_the_answer(evaluate, user)
    assert read == {"question 42"} and said.count("tasks run with") == 1
    assert account["users"] == "one" and "gvisor" in account["why_one_user"]
    assert {json.loads((run / "result.json").read_text())["kernel"] for run in user.runs()} == {
        "gvisor"
    }


class TestWithoutSubordinateIds:
    @pytest.fixture
    def user(self, other_user):
        return other_user

    def test_there_is_one_warning_and_each_account_says_so(self, evaluate, user):
        read, account, said = read_the_answer(evaluate, user)
        assert read == {"question 42"}
        assert account["users"] == "one" and "/etc/subuid" in account["why_one_user"]
        assert said.count("tasks run with") == 1

    def test_a_policy_that_demands_many_is_refused(self, evaluate, user):
        user.env["AGENTRUN_POLICY"] = str(user.policy("[sandbox]\nusers = many"))
        images.add(user, "task")
        user.write("compose.yaml", "services: {default: {image: task}}")
        log, _ = evaluate([{"input": "true"}], "--no-fail-on-error")
        assert "/etc/subuid" in log["samples"][0]["error"]["message"]


def test_a_policy_that_excludes_many_users_gets_one(evaluate, user):
    images.add(user, "task")
    user.write("agentrun.ini", "[sandbox]\nseccomp = nested")
    user.write("compose.yaml", "services: {default: {image: task, volumes: [/data]}}")
    log, _ = evaluate([{"input": "echo ran"}])
    assert answers(log) == ["ran\n"]
    assert (
        "seccomp"
        in log["samples"][0]["metadata"]["agentrun"]["sandboxes"]["default"]["why_one_user"]
    )


@pytest.mark.root
def test_a_volume_keeps_its_owners_and_is_removed(evaluate, user):
    scratch = user.write(user.tmp / "scratch/keep", "").parent
    user.env["TMPDIR"] = str(scratch)
    owned = {"uid": 1000, "gid": 70}
    data = [images.entry("data/", mode=0o700, **owned), images.entry("data/seed", **owned)]
    images.add(user, "task", *images.program_entries("cp"), *data)
    service = "{image: task, user: '1000:70', volumes: ['data:/data'], configs: [note]}"
    rest = "volumes: {data: }\nconfigs: {note: {content: noted}}"
    user.write("compose.yaml", f"services: {{default: &a {service}, other: *a}}\n{rest}")
    script = "cd /data; mkdir -m 700 own; touch own/file; stat -c %u:%g . seed own/file; cat /note"
    assert answers(evaluate([{"input": script}])[0]) == ["1000:70\n" * 3 + "noted"]
    assert list(scratch.glob("agentrun-volumes-*")) == []


REMOTE_USERS = """
import json
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.solver import solver
from inspect_ai.tool import bash_session, text_editor
from inspect_ai.util import ExecRemoteAwaitableOptions, sandbox

@solver
def ask():
    async def solve(state, generate):
        said = []
        for user in None, "nobody", "daemon", "root", None:
            options = ExecRemoteAwaitableOptions(user=user)
            command = ["sh", "-c", "sleep 1; id -un"]
            done = await sandbox().exec_remote(command, options, stream=False)
            said.append(done.stdout.strip())
        for user in None, "nobody":
            shell = bash_session(user=user, instance=str(user), wait_for_output=3)
            said.append(await shell(action="type_submit", input="echo is-$(id -un)"))
        said.append(await text_editor(user="nobody")(command="view", path="/proc/self/status"))
        print(json.dumps(said))
        return state
    return solve

task = Task(dataset=[Sample(input="x")], solver=ask(), sandbox=("agentrun", "compose.yaml"))
[log] = eval(task, model="mockllm/model", display="none")
assert log.status == "success", log.error.traceback
"""


@pytest.mark.parametrize("users", ["one", "many"])
@pytest.mark.parametrize("default", ["root", "daemon"])
def test_inspects_tools_run_as_the_user_that_they_name(user, harness, default, users):
    user.write("agentrun.ini", f"[sandbox]\nusers = {users}")
    images.add_debian(user, "debian_12")
    user.write("compose.yaml", f"services: {{default: {{image: 'debian:12', user: {default}}}}}")
    done = user.host(harness("inspect"), "-c", REMOTE_USERS, status=0, timeout=280)
    *remote, own_shell, other_shell, edited = json.loads(done.stdout)
    assert remote == [default, "nobody", "daemon", "root", default]
    assert f"is-{default}" in own_shell and "is-nobody" in other_shell
    assert re.search(r"Uid:\s+65534", edited)
