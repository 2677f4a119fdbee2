"""`python -m agentrun prepare`, and how often an image is pulled or built."""

import hashlib
import re

from lab import images


def test_processes_that_ask_at_once_pull_and_build_once(user, harness, image_calls):
    user.write("tasks/a/compose.yaml", "services: {default: {image: 'team/task:1'}}")
    build = "{context: src, args: {V: 1}, target: last}"
    services = (
        f"{{x: {{image: 'team/task:1'}}, y: {{build: {build}, image: own}}, z: {{image: own}}}}"
    )
    user.write("tasks/b/compose.yaml", f"services: {services}")
    dockerfile = user.write("tasks/b/src/Dockerfile", "FROM scratch AS last\nCOPY . /\n")
    argv = [harness("inspect"), "-m", "agentrun", "prepare", "tasks"]
    for process in [user.host_spawn(*argv) for _ in range(3)]:
        process.wait(status=0, timeout=120)
        assert "2 of 2 tasks can run" in process.stderr
    built, pulled = image_calls()
    assert pulled == "image pull team/task:1 --name team_task_1"
    flags = f"-f {dockerfile} --build-arg V=1 --target last {dockerfile.parent}"
    assert re.fullmatch(rf"image build -t build-\w{{12}} {flags}", built)

    user.write("tasks/b/src/logs/a.eval", "what a run leaves")
    user.host(*argv, status=0)
    assert len(image_calls()) == 2
    user.write("tasks/b/src/data", "what the build copies")
    user.host(*argv, status=0)
    assert len(image_calls()) == 3


def test_images_imported_under_the_released_names_are_used(user, harness, image_calls):
    dockerfile = user.write("a/Dockerfile", "FROM scratch\n")
    digest = hashlib.sha256(f"{dockerfile}\0FROM scratch\n".encode()).hexdigest()[:12]
    images.add(user, f"build-{digest}")
    user.write("b/compose.yaml", "services: {default: {image: 'team/task:latest'}}")
    images.add(user, "team_task")
    done = user.host(harness("inspect"), "-m", "agentrun", "prepare", "a", "b", status=0)
    assert "2 of 2 tasks can run" in done.stderr and image_calls() == []


def test_each_task_that_cannot_run_is_listed_with_the_reason(user, harness, image_calls):
    user.write("bare/task.py", "Task(sandbox='docker')")
    user.write("local/compose.yaml", "services: {default: {image: mine, x-local: true}}")
    user.write("pull/compose.yaml", "services: {default: {image: broken}}")
    user.write("pull-too/compose.yaml", "services: {default: {image: broken}}")
    user.write("text/compose.yaml", 'services: {default: {"\\e[2J": 1}}')
    user.write("policy/Dockerfile", "FROM scratch")
    user.write("policy/agentrun.ini", "[network]\nalow = a.test")
    for name, config in {"good": "", "windows": 'os = "windows"'}.items():
        user.write(f"{name}/task.toml", f"[environment]\n{config}")
        for file in "instruction.md", "environment/Dockerfile", "tests/test.sh", "tests/test.bat":
            user.write(f"{name}/{file}", "FROM base")
    done = user.host(harness("harbor"), "-m", "agentrun", "prepare", ".", status=1, timeout=120)
    reports = {text.split("\n")[0]: text for text in re.split(r"\n(?=\S)", done.stdout)}
    assert {"ready: bare/task.py", "ready: good"} < reports.keys()
    assert "does not let mine be pulled" in reports["cannot run: local/compose.yaml"]
    for name in "pull", "pull-too":
        assert re.search(
            "cannot pull broken: .*unknown", reports[f"cannot run: {name}/compose.yaml"]
        )
    assert "Windows" in reports["cannot run: windows"]
    assert "\\x1b[2J" in done.stdout and "\x1b" not in done.stdout
    assert "agentrun.ini:2" in reports["cannot run: policy/Dockerfile"]
    assert "2 of 8 tasks can run" in done.stderr
    pulled = [call.split()[2] for call in image_calls()]
    assert pulled == ["-t", "broken", "python:3.12-bookworm"]
