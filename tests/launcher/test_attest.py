"""The self-check of every launch, attest, and policy.expect."""

import errno
import json
import os
import socket

import pytest

from faults import Injector
from lab import kernel

MODEL = """
[policy]
expect = model-only
[service model]
host = api.openai.com
kind = openai
"""
# Made up, and in pieces so that this file does not look like a leak.
TOKEN = "ghp" + "_" + "a1B2c3D4e5" * 4
AWS = "[default]\naws_secret_access" + "_key = " + "q7Zr/0Lk9x" * 4 + "\n"


def attest(user, *args, status=0, **options):
    return json.loads(user.run("attest", "--json", *args, status=status, **options).stdout)


def causes(attestation):
    return {reason["cause"] for reason in attestation["reasons"]}


@pytest.fixture
def host_socket(user):
    user.write("out/keep", "")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(user.workspace / "out/daemon.sock"))
        listener.listen()
        listener.setblocking(False)
        yield listener
        with pytest.raises(BlockingIOError):  # it is not attestation's own, so it is never dialled
            listener.accept()


@pytest.mark.root
def test_every_launch_records_the_kernels_view(user):
    r = user.run(sh="wc -l </proc/self/mountinfo", status=0)
    check = r.events("start")[0]["check"]
    assert check["interfaces"] == ["lo", "eth0"]
    assert check["routes"] == ["default via 192.0.0.1"]
    assert check["mounts"] == int(r.stdout)
    assert (check["capabilities"], check["no_new_privs"]) == ("0", True)
    assert r.events("attest") == []


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        ("seccomp", "does not show the seccomp filter"),
        ("mount_setattr", "the mount at"),
        ("bounding_set", "holds the capabilities"),
        ("close_range", "descriptor 40 leaked"),
    ],
)
def test_a_step_that_only_claims_success_is_caught(user, lab, step, complaint):
    pretend = lab.compile(lab.source / "tests/support/probes/pretend.c", "-lseccomp")
    script = 'exec 40</dev/null; exec "$0" "$1" agentrun -- echo started'
    assert user.host("bash", "-c", script, pretend, "nothing", status=0).stdout == "started\n"
    r = user.host("bash", "-c", script, pretend, step, status=125)
    assert "failed its check" in r.stderr and complaint in r.stderr and r.stdout == ""


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("link show", None),
        ("link add extra type veth peer name extra2", "it has the interface extra"),
        ("route add 203.0.113.0/24 dev eth0", "its routes"),
        ("route del default", "its routes"),
        ("-6 route add 2001:db8:1::/64 via 100::3 dev eth0 onlink", "its IPv6 routes"),
        ("-6 route add 2001:db8:1::/64 dev eth0", "its IPv6 routes"),
    ],
)
def test_a_network_that_is_not_as_built_is_caught(user, lab, change, complaint):
    enter = "nsenter --target $PID --user --net --preserve-credentials"
    action = f"{enter} ip {change} >&2"
    injector = Injector(lab, user)
    user.host(*injector.at(), "agentrun", "--", "true", status=0)
    (builder,) = [process for process, call, _ in injector.calls() if call == "sethostname"]
    wrapper = injector.at(builder, "sendmsg", 1, action)  # which asks for the check
    flags = "--allow", "[2001:db8:1::5]:80", "--set", "sandbox.user=root"  # or ip could do nothing
    r = user.host(*wrapper, "agentrun", *flags, "--", "echo", "started")
    if complaint:
        assert (r.returncode, r.stdout) == (125, "") and f"its check: {complaint}" in r.stderr
    else:
        assert r.events("start")[0]["check"]["routes"][1:] == ["default via 100::1"]


@pytest.mark.parametrize(
    ("nth", "canary"), [(1, "host_loopback"), (2, "host_abstract_socket"), (3, "router_refusal")]
)
def test_a_canary_that_is_reached_refuses_the_run(user, lab, nth, canary):
    wrapper = Injector(lab, user).at("0.*.*", "connect", nth, 0)
    r = user.host(*wrapper, "agentrun", "--set", "policy.expect=scoped", "--", "echo", "started")
    assert (r.returncode, r.stdout) == (125, "") and f"canary {canary} did not" in r.stderr
    (seen,) = r.events("attest")
    assert [name for name, state in seen["canaries"].items() if state != "held"] == [canary]


def test_a_folder_that_cannot_be_listed_to_its_end_is_unseen(user, lab):
    wrapper = Injector(lab, user).at("0.*.*", "getdents64", 1, errno.EIO)
    r = user.host(*wrapper, "agentrun", "attest", "--json")
    assert causes(json.loads(r.stdout)) == {"unseen"}


@pytest.mark.root
def test_the_default_is_offline_and_its_canaries_hold(user, setup):
    user.write("notes.txt", "nothing of note")
    a = attest(user)
    assert (a["class"], a["reasons"], a["ok"]) == ("offline", [], True)
    kernel = "gvisor" if setup == "gvisor" else "shared"
    assert (a["kernel"], a["inference"], a["live_authority"]) == (kernel, "unknown", [])
    assert list(a["canaries"].values()) == ["held"] * 4
    assert [m["path"] for m in a["data"]] == [str(user.workspace)]
    assert a["files_seen"] == 2
    user.run("verify", a["run"], status=0)
    assert user.run("attest", status=0).stdout.startswith("class           offline\n")


@pytest.mark.root
def test_expect_lets_a_tight_sandbox_start_and_leaves_no_trace_in_it(user):
    r = user.run("--set", "policy.expect=offline", "--set", "limits.denials=1", sh="echo hi")
    assert (r.returncode, r.stdout, r.result["denials"]) == (0, "hi\n", 0)
    assert [e["event"] for e in r.events()] == ["start", "attest", "exit"]


def refused(user, *args, **options):
    r = user.run("-p", user.policy(MODEL), *args, sh="echo started", status=125, **options)
    assert r.stdout == "" and r.events("start") == [] and r.result["reason"] == "expect"
    assert TOKEN not in r.stderr + (r.run_dir / "audit.jsonl").read_text()
    return r.stderr


def test_a_guarded_model_alone_is_model_only(user):
    r = user.run("-p", user.policy(MODEL), sh="echo started", status=0)
    [a] = r.events("attest")
    assert (a["class"], a["inference"], r.stdout) == ("model-only", "guarded", "started\n")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--allow", "*"], "the wildcard 'allow = *'"),
        (["--allow", "*.lab.test"], "the wildcard 'allow = *.lab.test'"),
        (["--allow", "0.0.0.0/0"], "the wildcard 'allow = 0.0.0.0/0'"),
        (["--allow", "mirror.test"], "'allow = mirror.test' admits a destination"),
        (["--env", "GITHUB_TOKEN"], "the variable GITHUB_TOKEN holds a GitHub token"),
        (["--allow", "api.anthropic.com"], "the model API api.anthropic.com is unguarded"),
        (["--set", "service.model.kind=http"], "the model API api.openai.com is unguarded"),
        (["--set", "service.model.hosted=web"], "lets the provider fetch"),
        (["--set", "network.publish=0.0.0.0:8123 -> 80"], "published beyond loopback"),
    ],
)
def test_a_door_is_refused_by_name(user, flags, cause):
    assert cause in refused(user, *flags, env={"GITHUB_TOKEN": TOKEN})


@pytest.mark.root
def test_a_mounted_cloud_credentials_file_is_refused(user):
    path = user.write(user.home / ".aws/credentials", AWS)
    assert f"{path} holds AWS credentials" in refused(user, "--read", path.parent)
    assert "/etc/other holds AWS credentials" in refused(user, "--read", f"{path} -> /etc/other")


def test_a_host_socket_under_write_is_refused(user, host_socket):
    assert "out/daemon.sock is a host socket" in refused(user, "--write", "out")


def test_a_socket_behind_an_overlay_is_out_of_reach(user, host_socket):
    assert attest(user)["host_sockets"] == []


def test_hidden_and_harmless_files_do_not_count(user):
    user.write(".env", f"KEY={TOKEN}\n")
    a = attest(user, "--set", "policy.expect=scoped", status=1)
    assert (a["class"], a["credentials"]) == ("open", [f"{user.workspace}/.env"])
    assert attest(user, "--set", "files.hide=.env")["reasons"] == []
    a = attest(user, "--set", "policy.harmless=.env")
    assert (a["class"], causes(a)) == ("offline", {"harmless"})


def test_a_password_in_a_dotenv_file_counts_as_one_in_a_variable_does(user):
    user.write("a/.env", "DEBUG=1\r\nexport DB_PASSWORD = 'made up' # why\r\n")
    user.write("b/prod.env", "DB_PASSWORD=made-up\r\n".encode("utf-16"))
    user.write("c/.env", '# DB_PASSWORD=old\nAPI_KEY= # yours\nA_TOKEN="${B}"\nMAX_TOKENS=9\n')
    user.write("d/.env.example", "DB_PASSWORD=change-me\n")
    found = attest(user)["credentials"]
    assert sorted(found) == [f"{user.workspace}/{name}" for name in ("a/.env", "b/prod.env")]


def test_a_refusal_says_how_to_go_on(user):
    said = refused(user, "--set", f"service.model.header=Authorization: Bearer {TOKEN[:9]}")
    assert "write {secret} in the header" in said and "policy.expect = open" in said
    flags = ["--set", "policy.expect=scoped", "--allow", "*.co.uk"]
    assert "list the hosts in place of" in user.run("attest", *flags, status=1).stderr


def test_a_service_beside_an_allowed_name_may_share_its_server(user):
    assert "shared-server" not in causes(attest(user, "-p", user.policy(MODEL)))
    flags = ["-p", user.policy(MODEL), "--allow", "a.test"]
    assert "shared-server" in causes(attest(user, *flags, status=1))


def test_only_a_wildcard_loads_the_public_suffix_list(user):
    for rule, loaded in (("a.lab.test", False), ("*.lab.test", True)):
        r = user.run("--allow", rule, sh="true", env={"LD_DEBUG": "files"}, status=0)
        assert ("libpsl" in r.stderr) == loaded


def test_what_the_agent_could_unlock_is_not_taken_for_safe(user):
    user.write("locked/.env", f"KEY={TOKEN}\n").parent.chmod(0)
    assert causes(attest(user)) == {"unseen"}


def test_a_mount_beneath_write_is_looked_through(user):
    user.write("out/sub/keep", "")
    kernel.bind(user.write(user.home / "other/id", TOKEN).parent, user.workspace / "out/sub")
    assert attest(user, "--write", "out")["credentials"] == [f"{user.workspace}/out/sub/id"]


def test_a_covered_mount_is_no_fault(user):
    user.write("out/sub/keep", "")
    kernel.bind(user.write(user.home / "other/id", "").parent, user.workspace / "out/sub")
    r = user.run("--write", "out", "--read", "out/sub", sh="touch out/sub/id", status=1)
    assert "Read-only" in r.stderr


def test_a_file_name_stays_text(user):
    user.write(os.fsdecode(b"a\x1b[2J\n\xff"), TOKEN)
    assert "a\\x1b[2J\\x0a" in user.run("attest", status=0).stdout


def test_a_harness_can_say_that_it_calls_the_model(user):
    assert attest(user, "--set", "policy.inference=external")["inference"] == "external"
    a = attest(user, "--set", "policy.inference=external", "--allow", "api.openai.com")
    assert a["inference"] == "unknown"


def test_live_authority_is_a_credential_that_can_change_something(user):
    section = "[service {0}]\nhost = {0}.test\n{1}\n"
    secret = "secret = env:KEY\nplaceholder = API_TOKEN\n"
    policy = user.policy(
        section.format("reads", secret + "allow = GET /**")
        + section.format("writes", secret + "allow = POST /issues")
        + section.format("anonymous", "allow = POST /issues")
        + section.format("tools", secret + "kind = mcp\ntool = search")
    )
    a = attest(user, "-p", policy, env={"KEY": TOKEN})
    assert (a["class"], a["live_authority"]) == ("scoped", ["writes", "tools"])
    assert a["services"][3]["operations"] == ["tool = search"]


@pytest.mark.root
@pytest.mark.parametrize(
    "flags",
    [
        "--set files.mode=copy --cache out",
        "--set sandbox.user=root --write out",
        "--set sandbox.seccomp=strict --read out/keep",
        "--set sandbox.seccomp=nested --set files.hide=out --allow [2001:db8::1]:80",
        "--set sandbox.root=image:small --set sandbox.user=root --write out->/link/out",
        "--set sandbox.root=TREE --set limits.disk=64M --read out->/opt/out",
    ],
)
def test_every_kind_of_root_passes_the_check_and_is_probed(user, flags, tmp_path):
    tree = tmp_path / "tree"
    (tree / "opt/out").mkdir(parents=True)
    (tree / "opt/key").write_text(TOKEN)
    (tree / "link").symlink_to("opt")
    user.write("out/keep", "kept")
    user.run("image", "import", "small", tree, status=0)
    a = attest(user, *flags.replace("TREE", str(tree)).split())
    assert a["credentials"] == (["/opt/key"] if "sandbox.root" in flags else [])
    assert set(a["canaries"].values()) == {"held"}


def test_a_device_that_the_policy_names_passes_the_check(user):
    user.run("--write", "/dev/zero -> /tmp/zero", sh="head -c1 /tmp/zero", status=0)


@pytest.mark.parametrize(("name", "key"), [("openai", "OPENAI"), ("anthropic", "ANTHROPIC")])
def test_the_shipped_model_policies_are_model_only(user, name, key):
    a = attest(user, "-p", name, env={f"{key}_API_KEY": TOKEN})
    assert (a["class"], a["inference"], a["live_authority"]) == ("model-only", "guarded", [])


def test_start_is_refused_too(user):
    r = user.run("start", "--set", "policy.expect=offline", "--allow", "a.test", status=125)
    assert r.stdout == "" and "the boundary is scoped" in r.stderr


def test_a_device_given_with_write_counts_as_one_given_by_name(user):
    given = ("--write", "/dev/zero -> /tmp/zero")
    a = attest(user, *given)
    assert (a["class"], a["devices"], causes(a)) == ("open", ["/dev/zero"], {"device"})
    assert attest(user, *given, "--set", "policy.harmless=/dev/zero")["class"] == "offline"
    r = user.run(*given, "--set", "policy.expect=scoped", sh="echo ran", status=125)
    assert r.stdout == "" and "the device /dev/zero is inside" in r.stderr


def test_a_guarded_wildcard_is_no_list_of_model_apis(user):
    policy = user.policy("[service m]\nhost = *.models.test\nkind = openai\n")
    assert attest(user, "-p", policy)["class"] == "scoped"
    pinned = attest(user, "-p", policy, "--set", "service.m.upstream=https://m.test")
    assert pinned["class"] == "model-only"
