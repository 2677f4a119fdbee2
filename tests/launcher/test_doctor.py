"""Each diagnosis, with its condition produced inside namespaces that the test makes."""

import json
import shutil
from pathlib import Path

import pytest

PROBES = Path(__file__).parents[1] / "support/probes"


def inside(setup):
    """A command prefix: the same user, with no capabilities, in namespaces that `setup` shaped."""
    script = f'{setup} && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"'
    return ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-c", script, "sh"]


@pytest.fixture
def without(lab):
    program = lab.compile(PROBES / "without.c", "-lseccomp")
    return lambda feature: [program, feature]


@pytest.fixture
def misspelled(lab, user):
    library = lab.compile(PROBES / "misspell.c", "-shared", "-fPIC")
    asan = user.env.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return lambda name: ["env", f"LD_PRELOAD={library}", f"MISSPELL={name}", f"ASAN_OPTIONS={asan}"]


def examine(user, prefix=(), status=0):
    report = json.loads(user.host(*prefix, "agentrun", "doctor", "--json", status=status).stdout)
    assert (report["format"], report["ok"]) == (1, status == 0)
    return {check["check"]: check for check in report["checks"]}


def assert_fails(user, prefix, check, cause, fix):
    """The doctor blames this check alone, and a launch is refused in the same words."""
    checks = examine(user, prefix, status=1)
    assert [name for name in checks if checks[name]["status"] == "fail"] == [check]
    assert cause in checks[check]["detail"] and fix in checks[check]["fix"]
    launch = user.host(*prefix, "agentrun", "--", "echo", "started", status=125)
    assert launch.stdout == ""
    assert cause in launch.stderr and fix in launch.stderr


@pytest.mark.root
def test_a_healthy_machine(user):
    checks = examine(user)
    for name in ("kernel", "userns", "proc", "network", "seccomp", "overlay", "state", "launch"):
        assert (checks[name]["status"], checks[name]["fix"]) == ("ok", None)
    assert "Sandboxes can run here." in user.run("doctor", status=0).stdout
    assert list(user.state.iterdir()) == []


def test_the_tests_own_wrappers_break_nothing(user, without, misspelled):
    examine(user, [*inside("true"), *without("nothing"), *misspelled("nothing")])


def test_a_mistake_of_the_users_draws_no_diagnosis(user):
    r = user.run("--read", "/no/such/folder", "--", "true", status=125)
    assert "To fix that" not in r.stderr


@pytest.mark.parametrize("kind", ["user", "net", "pid"])
def test_namespaces_switched_off(user, kind):
    # These limits belong to the user namespace that `inside` makes, not to the machine.
    key = f"max_{kind}_namespaces"
    prefix = inside(f"echo 0 > /proc/sys/user/{key}")
    assert_fails(user, prefix, "userns", f"user.{key} is 0", f"sysctl -w user.{key}=")
    assert examine(user, prefix, status=1)["proc"]["status"] == "skipped"


def test_a_containers_seccomp_filter(user, without):
    assert_fails(user, without("userns"), "userns", "seccomp filter forbids", "seccomp=unconfined")


@pytest.mark.parametrize(
    ("switch", "value", "cause", "fix"),
    [
        ("apparmor_restrict_unprivileged_userns", 1, "AppArmor restricts", "doctor --apparmor"),
        ("unprivileged_userns_clone", 0, "switched off", "unprivileged_userns_clone=1"),
    ],
)
def test_a_distributions_switch(user, without, switch, value, cause, fix):
    # These switches are machine-wide, so a file stands in for each, and a filter for its refusal.
    fake = f"mount -t tmpfs none /proc/sys/kernel && echo {value} > /proc/sys/kernel/{switch}"
    assert_fails(user, [*inside(fake), *without("mount")], "userns", cause, fix)


def test_the_apparmor_profile_names_this_copy(user, lab):
    moved = user.home / "moved tree"
    shutil.copytree(lab.prefix, moved)
    profile = user.host(moved / "bin/agentrun", "doctor", "--apparmor", status=0).stdout
    assert f'\n@{{agentrun}}="{moved}"\n' in profile and "/usr" not in profile


def test_a_masked_proc(user):
    prefix = inside("mount --bind /dev/null /proc/uptime")
    assert_fails(user, prefix, "proc", "covers /proc/uptime", "systempaths=unconfined")


def test_no_veth(user, misspelled):
    assert_fails(user, misspelled("veth"), "network", "lacks veth", "modprobe -a veth")


def test_no_tproxy(user, misspelled):
    assert_fails(user, misspelled("tproxy"), "network", "lacks nftables tproxy", "nft_tproxy")


def test_no_nftables(user, without):
    assert_fails(
        user, without("nftables"), "network", "lacks nftables", "modprobe -a veth nf_tables"
    )


def test_no_seccomp(user, without):
    assert_fails(user, without("seccomp"), "seccomp", "seccomp filters", "CONFIG_SECCOMP_FILTER")


def test_no_overlay(user, misspelled):
    overlay = examine(user, misspelled("overlay"))["overlay"]
    assert overlay["status"] == "note" and "No such device" in overlay["detail"]
    assert "modprobe overlay" in overlay["fix"]


@pytest.mark.parametrize(
    "mount",
    [
        'mount -t ramfs -o mode=700 none "$AGENTRUN_HOME"',
        "mount -t tmpfs none ~ && (cd ~ && mkdir -m 700 l u w && mount -t overlay "
        '-o lowerdir=l,upperdir=u,workdir=w,userxattr none "$AGENTRUN_HOME")',
    ],
    ids=["ramfs", "overlay"],
)
def test_a_state_directory_that_cannot_hold_an_overlay(user, mount):
    user.write("scratch/file", "")
    finding = examine(user, inside(mount))["state-overlay"]
    assert finding["status"] == "note" and str(user.state) in finding["detail"]
    assert "AGENTRUN_HOME" in finding["fix"]
    script = "rm -r scratch && mkdir scratch && echo copied"
    r = user.host(*inside(mount), "agentrun", "--", "sh", "-c", script, status=0)
    assert r.stdout == "copied\n"


def test_a_state_directory_that_cannot_be_written(user):
    prefix = inside('mount -t tmpfs -o ro,mode=700 none "$AGENTRUN_HOME"')
    finding = examine(user, prefix, status=1)["state"]
    assert finding["status"] == "fail" and "Read-only" in finding["detail"]


def test_no_landlock_is_only_a_note(user, without):
    landlock = examine(user, without("landlock"))["landlock"]
    assert landlock["status"] == "note" and "no Landlock" in landlock["detail"]


def test_no_cgroup_is_only_a_note(user):
    cgroup = examine(user, inside("mount -t tmpfs none /sys/fs"))["cgroup"]
    assert cgroup["status"] == "note" and "no cgroup v2" in cgroup["detail"]


@pytest.mark.root
def test_the_cgroup_finding_agrees_with_a_run(user):
    r = user.run("--set", "limits.cpu_time=1h", "--", "true", status=0)
    counted = r.result["limits"]["cpu_time"]["enforced_by"] == "cgroup"
    finding = examine(user)["cgroup"]
    assert (finding["status"] == "ok" or "lacks the memory" in finding["detail"]) == counted


@pytest.mark.parametrize(
    "part",
    [
        "libexec/agentrun/agentrun-init",
        "libexec/agentrun/agentrun-router",
        "share/agentrun/seccomp/router.bpf",
    ],
)
def test_an_incomplete_installation(user, lab, part):
    copy = shutil.copytree(lab.prefix, user.home / "copy")
    (copy / part).unlink()
    finding = examine(user, ["env", f"PATH={copy}/bin"], status=1)["launch"]
    assert finding["status"] == "fail" and part in finding["detail"]
    assert list(user.state.iterdir()) == []


def test_root_that_cannot_switch_to_the_reserved_uid(root):
    prefix = ["setpriv", "--bounding-set=-setuid"]
    assert_fails(root, prefix, "userns", "cannot run as uid", "CAP_SETUID")
