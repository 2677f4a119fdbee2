"""A sample of the installed Inspect, repeated where neither Inspect nor its servers are."""

import json

from inspect_tasks import answers
from lab import images


def test_a_failed_sample_is_exported_and_replays_the_same_elsewhere(evaluate, user, net):
    web = net.http("web.test", lambda request: "41\n")
    images.add(user, "team_task_1", WorkingDir="/tmp")
    user.write("compose.yaml", "services: {default: {image: 'team/task:1'}}")
    user.env["AGENTRUN_POLICY"] = str(user.policy("[network]\nallow = web.test\n"))
    user.env["AGENTRUN_RECORD"] = "yes"
    get = r"exec 3<>/dev/tcp/web.test/80; printf 'GET / HTTP/1.0\r\nHost: web.test\r\n\r\n' >&3"
    script = f"{get}; cat given made; while read -r line; do last=$line; done <&3; echo $last"
    setup = "#!/bin/sh\necho b >made"
    sample = {"input": script, "target": "42", "files": {"given": "a"}, "setup": setup}
    log, _ = evaluate([sample], "--sandbox=agentrun", sandbox="docker")
    assert answers(log) == ["ab\n41\n"]
    assert log["samples"][0]["scores"]["includes"]["value"] == "I"

    run = log["samples"][0]["metadata"]["agentrun"]["sandboxes"]["default"]["run"]
    bundle, elsewhere = user.tmp / "failed.bundle", {"AGENTRUN_HOME": str(user.home / "elsewhere")}
    user.run("export", run, bundle, status=0)
    found = json.loads(user.run("replay", "--json", bundle, env=elsewhere, status=0).stdout)
    events = user.run("log", "--json", run, status=0).stdout.splitlines()
    jobs = [event for event in map(json.loads, events) if event["event"] == "exec"]
    assert found["jobs"] == {"same": True, "count": len(jobs), "differ": []}
    assert found["divergences"] == found["unreplayable"] == [] and len(web.requests) == 1

    [tool_call] = [job["job"] for job in jobs if script in job["command"]]
    shell = user.run("replay", f"--shell={tool_call}", bundle, sh="cat given made", env=elsewhere)
    assert shell.stdout == "ab\n"


def test_inspects_own_tools_replay_too(evaluate, user):
    """The editor is a program that Inspect copies in, and that then serves in the background."""
    user.env["AGENTRUN_RECORD"] = "yes"
    edit = {"command": "create", "path": "/tmp/a.txt", "file_text": "written"}
    log, _ = evaluate([{"input": json.dumps(edit)}], tools="bash(), text_editor()")
    assert "created" in answers(log)[0]
    run = log["samples"][0]["metadata"]["agentrun"]["sandboxes"]["default"]["run"]
    user.run("replay", run, status=0)
    assert user.run("replay", "--shell=last", run, sh="cat /tmp/a.txt").stdout == "written"
