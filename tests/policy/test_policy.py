"""The `agentrun policy` commands. Verdicts are pure: nothing here sends a packet."""

import hashlib
import json
import re

import pytest

from lab.registries import PackageIndex

POLICY = """
    [network]
    allow = mirror.test, *.lab.test:5432
    deny = admin.lab.test
    map = target.test:80 -> 127.0.0.1:8080
    tripwire = answers.test
"""


def show(user, *args, **kwargs):
    return json.loads(user.run("policy", "show", "--json", *args, status=0, **kwargs).stdout)


def egress_hash(user, *args):
    return user.run("policy", "hash", *args, status=0).stdout.strip()


def test_check_names_file_line_and_nearest_key(user):
    user.run("policy", "check", user.policy(POLICY), status=0)
    bad = user.write("bad.ini", "[network]\n\nalow = a.test\n")
    r = user.run("policy", "check", bad, status=125)
    assert f"{bad}:3: " in r.stderr and 'did you mean "allow"' in r.stderr
    assert r.stdout == ""
    answer = json.loads(user.run("policy", "check", "--json", bad, status=125).stdout)
    assert answer["ok"] is False and "bad.ini:3" in answer["error"]


def test_check_warns_of_what_cannot_work(user):
    policy = user.policy("""
        [files]
        read = /no/such/dir, optional:/no/such/other
        [network]
        allow = localhost:8080
    """)
    answer = json.loads(user.run("policy", "check", "--json", policy, status=0).stdout)
    missing, loopback = answer["warnings"]
    assert "/no/such/dir" in missing and "map" in loopback


def test_every_name_of_loopback_gets_that_warning(user):
    maps = "udp://a.localhost:53 -> 127.0.0.1, b.localhost:* -> 127.0.0.1, c.localhost:80 -> x.test"
    policy = user.policy(f"[network]\nmap = {maps}")
    answer = json.loads(user.run("policy", "check", "--json", policy, status=0).stdout)
    assert ["loopback inside" in warning for warning in answer["warnings"]] == [True, True]


def test_errors_do_not_drive_the_terminal(user):
    bad = user.write("bad.ini", '[network]\nallow = "\\x1b[2Ja.test"\n')
    assert "\x1b" not in user.run("policy", "check", bad, status=125).stderr


def test_show_is_a_policy_with_the_same_meaning(user):
    first = user.run("policy", "show", "dev", "-p", user.policy(POLICY), status=0).stdout
    again = user.write("shown.ini", first)
    assert user.run("policy", "show", again, status=0).stdout == first


def test_flags_come_last_and_paths_start_where_they_were_written(user):
    policy = user.write("sub/p.ini", "[limits]\nwall = 5m\n[files]\nread = data\n")
    shown = show(user, "--timeout", "30 min", "--read", "a,b", "--env", "K=~/x ;y", policy)
    assert shown["limits"]["wall"] == "30m"
    assert shown["files"]["read"] == [f"{user.workspace}/sub/data", f'"{user.workspace}/a,b"']
    assert shown["env"]["set"] == ['"K=~/x ;y"']


def test_extends_applies_first_wherever_it_stands(user):
    user.write("lib/base.ini", "[limits]\nwall = 5m\nidle = 1m\n[network]\nallow = a.test\n")
    top = user.write("top.ini", "[limits]\nwall = 9m\n[policy]\nextends = lib/base.ini\n")
    shown = show(user, top, cwd="/")
    assert (shown["limits"]["wall"], shown["limits"]["idle"]) == ("9m", "1m")
    assert shown["network"]["allow"] == ["a.test"]
    assert show(user, top, "-p", "offline")["network"]["allow"] == []


def test_extends_is_bounded(user):
    user.write("a.ini", "[policy]\nextends = b.ini\n")
    user.write("b.ini", "[policy]\nextends = ./a.ini\n")
    assert "extends itself" in user.run("policy", "check", "a.ini", status=125).stderr

    user.write("20.ini", "")
    for i in range(20):
        user.write(f"{i}.ini", f"[policy]\nextends = {i + 1}.ini, {i + 1}.ini\n")
    user.run("policy", "check", "15.ini", status=0)
    assert "16 deep" in user.run("policy", "check", "0.ini", status=125).stderr
    assert "256 files" in user.run("policy", "check", "6.ini", status=125).stderr


def test_a_bare_name_is_never_a_file_here(user):
    user.write("mine", POLICY)
    user.write("mine.ini", POLICY)
    assert 'no policy named "mine"' in user.run("policy", "check", "mine", status=125).stderr
    assert 'did you mean "offline"' in user.run("policy", "check", "ofline", status=125).stderr


def test_own_policy_may_extend_the_shipped_one_of_its_name(user):
    own = user.home / ".config/agentrun/policies/dev.ini"
    user.write(own, "[policy]\nextends = dev\nowner = me\n")
    shown = show(user, "dev")
    assert shown["policy"]["owner"] == "me"
    assert f"optional:{user.home}/.cargo/bin" in shown["files"]["read"]


def test_policy_from_a_pipe(user):
    r = user.host("sh", "-c", "printf '[files]\\nread = d' | agentrun policy show /dev/stdin")
    assert f"read = {user.workspace}/d\n" in r.stdout


def test_the_published_form_stays(user, lab):
    fixtures = lab.source / "tests/fixtures"
    policy = user.policy((fixtures / "policy-v1.ini").read_text())
    text = user.run("policy", "hash", "--canonical", policy, status=0).stdout
    assert text == (fixtures / "egress-v1.txt").read_text()


def test_hash_is_of_the_canonical_text(user):
    policy = user.policy(POLICY)
    text = user.run("policy", "hash", "--canonical", policy, status=0).stdout
    assert egress_hash(user, policy) == "v1:" + hashlib.sha256(text.encode()).hexdigest()
    assert egress_hash(user, policy) == egress_hash(user, "dev", "-p", policy, "--timeout", "5s")
    assert egress_hash(user, policy) != egress_hash(user, policy, "--allow", "more.test")


@pytest.mark.parametrize(
    ("args", "status", "reason"),
    [
        (["https://Mirror.Test/simple/?q=1"], 0, "allowed"),
        (["mirror.test"], 0, "allowed"),
        (["postgres://me:made-up@db.lab.test:5432/x"], 0, "allowed"),
        (["http://target.test"], 0, "mapped"),
        (["https://target.test"], 1, "claimed"),
        (["https://mirror.test@other.test/"], 1, "not-allowed"),
        (["udp://mirror.test:443"], 1, "not-allowed"),
        (["admin.lab.test:5432"], 1, "denied"),
        (["answers.test"], 1, "tripwire"),
        (["mirror.test", "--resolves-to", "10.1.2.3"], 1, "private"),
        (["mirror.test", "--resolves-to", "203.0.113.200"], 0, "allowed"),
        (["--allow", "*", "http://169.254.169.254/"], 1, "private"),
        (["--allow", "*", "http://[::ffff:10.0.0.1]/"], 1, "private"),
    ],
)
def test_verdicts(user, args, status, reason):
    r = user.run("policy", "test", "--json", user.policy(POLICY), *args, status=status)
    answer = json.loads(r.stdout)
    assert (answer["decision"], answer["reason"]) == ("deny" if status else "allow", reason)


def test_the_hosts_own_address_is_private(user, net):
    user.run("policy", "test", "offline", "--allow", "*", net.host("far.test"), status=0)
    r = user.run("policy", "test", "offline", "--allow", "*", net.OWN_ADDRESS, status=1)
    assert "private" in r.stdout


@pytest.mark.parametrize(
    "args",
    [
        "",
        "chek",
        "test offline",
        "show",
        "hash dev x",
        "show --no",
        "show dev --canonical",
        "init --allow a.test",
        "test dev *.a.test",
        "test dev http://0x7f000001/",
        "test dev a.test --resolves-to b.test",
        "check /",
        "check /dev/zero",
        "check ./missing.ini",
    ],
)
def test_misuse_is_not_a_no(user, args):
    assert user.run("policy", *args.split(), status=125).stderr


@pytest.fixture
def pip(user, lab):
    """A folder with pip and its Python, first on the user's PATH."""
    folder = user.home / "bin"
    user.write(folder / "pip", f'#!/bin/sh\nexec {lab.venv}/bin/python -m pip "$@"\n', mode=0o755)
    user.write(folder / "python3", f'#!/bin/sh\nexec {lab.venv}/bin/python "$@"\n', mode=0o755)
    user.env["PATH"] = f"{folder}:{user.env['PATH']}"
    return folder


def test_init_allows_the_indexes_in_use(user, lab, net, pip):
    lab.need("npm")
    inhouse = net.host("more.test", private=True)
    user.write(
        user.home / ".config/pip/pip.conf",
        "[global]\nindex-url = https://me:made-up@py.test/simple\n"
        "extra-index-url =\n  http://localhost:3141/a\n  https://more.test:8443/b\n",
    )
    user.write(user.home / ".npmrc", "registry=https://js.test/\n@acme:registry=https://a.test/\n")
    user.write(".npmrc", "registry=https://planted.test/\n")
    user.write("package.json", "{}")
    user.run("policy", "init", "new.ini", status=0)

    text = (user.workspace / "new.ini").read_text()
    assert "made-up" not in text and "planted" not in text
    shown = show(user, "new.ini")
    allowed = ["a.test:443", "js.test:443", "more.test:8443", "py.test:443"]
    assert shown["network"]["allow"] == allowed
    assert shown["network"]["map"] == ["index.local.test:3141 -> 127.0.0.1:3141"]
    assert shown["network"]["private"] == [f"{inhouse}:8443"]
    assert "PIP_TRUSTED_HOST=index.local.test:3141" in shown["env"]["set"]
    assert "PIP_INDEX_URL=https://py.test/simple" in shown["env"]["set"]
    assert "npm_config_registry=https://js.test/" in shown["env"]["set"]

    assert "exists" in user.run("policy", "init", "new.ini", status=125).stderr
    assert (user.workspace / "new.ini").read_text() == text


def test_init_learns_the_default_index_from_pip(user, lab, pip):
    user.env.update(PATH=str(pip), PIP_CONFIG_FILE="/dev/null", COLUMNS="999")
    user.host(lab.agentrun, "policy", "init", "new.ini", status=0)
    shown = show(user, "new.ini")
    (setting,) = shown["env"]["set"]
    index = setting.removeprefix("PIP_INDEX_URL=")
    assert index in user.host(pip / "pip", "install", "--help").stdout
    user.run("policy", "test", "new.ini", index, status=0)
    assert len(shown["network"]["allow"]) == 2  # its files are on a second host


@pytest.mark.interop
def test_pip_installs_from_a_local_index_under_the_starter(user, lab, net, pip):
    packages = PackageIndex()
    packages.add("lab-lib", "2.0", {"lab_lib.py": "print('installed')"})
    index = net.http("index.test", packages, address="127.0.0.1", port=0)
    outside = {
        "PATH": str(pip),
        "PIP_CONFIG_FILE": "/dev/null",
        "PIP_INDEX_URL": f"http://localhost:{index.port}/simple/",
    }
    user.host(lab.agentrun, "policy", "init", "new.ini", env=outside, status=0)
    script = f"""
        PIP_CONFIG_FILE=/dev/null {lab.venv}/bin/python -m pip install --quiet \\
            --disable-pip-version-check --retries 0 --target lib lab-lib
        python3 lib/lab_lib.py
    """
    r = user.run("-p", "new.ini", "--read", lab.venv, sh=script, status=0)
    assert r.stdout == "installed\n"


def test_init_without_pip_or_npm(user, lab):
    r = user.host(lab.agentrun, "policy", "init", env={"PATH": "/nowhere"}, status=0)
    assert egress_hash(user, user.write("new.ini", r.stdout)) == egress_hash(user, "offline")


def test_the_manual_agrees(user, lab):
    manual = (lab.source / "docs/policy.md").read_text()
    shown = show(user, user.policy(re.search(r"```ini\n(.*?)```", manual, re.S)[1]))
    assert all(f"`{key}`" in manual for section in shown.values() for key in section)

    rules = ["--allow", "Mirror.Test", "--set", "network.map=target.test:80 -> 127.0.0.1:8080"]
    text = user.run("policy", "hash", "--canonical", "offline", *rules, status=0).stdout
    assert f"```text\n{text}```" in manual


def test_dev_brings_toolchains_without_their_logins(user):
    user.write(user.home / ".cargo/bin/tool", '#!/bin/sh\ncat "$RUSTUP_HOME/version"\n', mode=0o755)
    user.write(user.home / "rust/version", "1.0\n")
    user.write(user.home / ".m2/repository/a.jar", "jar\n")
    logins = [".cargo/credentials.toml", ".m2/settings.xml", ".npmrc", ".gradle/gradle.properties"]
    for name in logins:
        user.write(user.home / name, "made-up\n")
    user.env["PATH"] = f"{user.home}/.cargo/bin:{user.env['PATH']}"
    user.env["RUSTUP_HOME"] = f"{user.home}/rust"
    r = user.run("-p", "dev", sh=f"tool; cd; cat .m2/repository/a.jar {' '.join(logins)}")
    assert r.stdout == "1.0\njar\n"


def test_newer_keys_are_printed_only_when_they_are_set(user):
    """An older supervisor, or an older agentrun with a bundle, must be able to read the text."""
    settings = ["sandbox.users=many", "limits.record=1G", "limits.on_memory=kill"]
    plain = user.run("policy", "show", "offline", status=0).stdout
    assert not re.search(r"(?m)^(users|kernel|record|on_memory) =", plain)
    flags = [f"--set={setting}" for setting in settings]
    shown = user.run("policy", "show", "offline", *flags, status=0).stdout.splitlines()
    assert {"users = many", "record = 1G", "on_memory = kill"} <= set(shown)
