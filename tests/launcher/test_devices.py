"""sandbox.devices, with a made-up driver whose spec has the shape of NVIDIA's."""

import json
import socket
import subprocess

import pytest

from lab import images

SPEC = """\
---
cdiVersion: 0.6.0
kind: vendor.test/gpu
devices:
- name: "0"
  containerEdits:
    deviceNodes:
    - {{path: /dev/madeup0, hostPath: /dev/zero, permissions: rwm}}
    hooks:
    - hookName: createContainer
      path: /usr/bin/nvidia-ctk
      args: [nvidia-ctk, hook, create-symlinks, --link, "../madeup0::/dev/by-path/first"]
- name: 1
  containerEdits:
    deviceNodes:
    - path: /dev/madeup1
      hostPath: /dev/full
    env: [MADEUP_SECOND=yes]
containerEdits:
  env:
  - MADEUP_VISIBLE=void
  additionalGids: [44]
  mounts:
  - hostPath: {driver}/libmadeup.so.570.1
    containerPath: /opt/madeup/libmadeup.so.570.1
    options: [ro, nosuid, nodev, bind]
  hooks:
  - hookName: createContainer
    path: /usr/bin/nvidia-cdi-hook
    args: [nvidia-cdi-hook, create-symlinks, --link, "libmadeup.so.1::/opt/madeup/libmadeup.so"]
  - hookName: createContainer
    path: /usr/bin/nvidia-cdi-hook
    args: [nvidia-cdi-hook, update-ldcache, --folder, /opt/madeup]
"""


def devices(*names):
    return [word for name in names for word in ("--set", f"sandbox.devices=vendor.test/gpu={name}")]


@pytest.fixture
def specs(user):
    driver = user.tmp / "driver"
    library = user.write(driver / "libmadeup.so.570.1", "")
    compiler = ["cc", "-shared", "-xc", "-", "-Wl,-soname,libmadeup.so.1", "-o", library]
    subprocess.run(compiler, input=b"int madeup(void) { return 570; }", check=True)
    (driver / "libmadeup.so.1").symlink_to(library.name)
    user.env["AGENTRUN_CDI"] = f"{user.tmp}/cdi:{user.tmp}/later"
    return user.write(user.tmp / "cdi/vendor.yaml", SPEC.format(driver=driver)).parent


def spec_with(user, path, edits):
    spec = {"cdiVersion": "0.6.0", "kind": "vendor.test/gpu"}
    spec["devices"] = [{"name": "0", "containerEdits": edits}]
    user.env["AGENTRUN_CDI"] = f"{user.tmp}/cdi:{user.tmp}/later"
    return user.write(user.tmp / path, json.dumps(spec, indent="\t"))


@pytest.mark.root
def test_only_the_named_device_is_there_with_its_library(user, specs):
    code = """
        import ctypes, glob, os
        print(glob.glob("/dev/madeup*"), os.getenv("MADEUP_VISIBLE"), os.getenv("MADEUP_SECOND"))
        print(open("/dev/madeup0", "r+b", 0).read(2), open("/dev/by-path/first", "rb").read(1))
        print(ctypes.CDLL("libmadeup.so.1").madeup(), ctypes.CDLL("libmadeup.so").madeup())
        print(os.access("/opt/madeup/libmadeup.so.570.1", os.W_OK))
    """
    r = user.run(*devices(0), py=code, status=0)
    assert r.stdout == "['/dev/madeup0'] void None\nb'\\x00\\x00' b'\\x00'\n570 570\nFalse\n"
    assert "warning" not in r.stderr
    assert user.run(py=code, status=1).stdout == "[] None None\n"


def test_two_devices_and_the_policys_own_variables(run, specs):
    flags = ["--env", "MADEUP_VISIBLE=mine", "--env", "LD_LIBRARY_PATH=/mine"]
    script = "echo /dev/madeup* $MADEUP_VISIBLE $MADEUP_SECOND $LD_LIBRARY_PATH"
    r = run(*devices(0, 1), *flags, sh=script, status=0)
    assert r.stdout == "/dev/madeup0 /dev/madeup1 mine yes /mine:/run/agentrun-devices/lib\n"


def test_in_an_image_whose_folder_is_a_link(user, specs):
    link = images.symlink("opt", "usr/opt")
    flags = images.add(user, "app", images.entry("usr/opt/own", "own\n"), link)
    r = user.run(*flags, *devices(0), sh="echo /usr/opt/madeup/* /opt/own /dev/madeup*", status=0)
    names = [f"/usr/opt/madeup/libmadeup.so{end}" for end in ("", ".1", ".570.1")]
    assert r.stdout.split() == [*names, "/opt/own", "/dev/madeup0"]


def test_attestation_names_a_device_and_does_not_vouch_for_it(run, specs):
    def attest(*flags):
        return json.loads(run("attest", "--json", *flags).stdout)

    assert (attest()["class"], attest()["devices"]) == ("offline", [])
    found = attest(*devices(0))
    assert (found["class"], found["devices"]) == ("open", ["vendor.test/gpu=0"])
    assert "device" in [reason["cause"] for reason in found["reasons"]]
    found = attest(*devices(0), "--set", "policy.harmless=vendor.test/gpu=*")
    assert (found["class"], found["devices"]) == ("offline", ["vendor.test/gpu=0"])


def test_a_later_folder_wins_and_two_in_one_folder_conflict(user, specs):
    spec_with(user, "later/a.json", {"env": ["FROM=later"]})
    assert user.run(*devices(0), sh="echo $FROM $MADEUP_VISIBLE", status=0).stdout == "later\n"
    spec_with(user, "later/b.json", {})
    r = user.run(*devices(0), "--", "true", status=125)
    assert "a.json and" in r.stderr and "b.json define it" in r.stderr


def test_hooks_are_not_run_and_sockets_not_given(user):
    ran, path = user.tmp / "ran", user.tmp / "socket"
    hook = {"hookName": "createContainer", "path": "/usr/bin/touch", "args": ["touch", str(ran)]}
    mount = {"hostPath": str(path), "containerPath": "/run/daemon", "options": ["ro", "bind"]}
    spec_with(user, "cdi/a.json", {"hooks": [hook], "mounts": [mount]})
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.bind(str(path))
        r = user.run(*devices(0), sh="test ! -e /run/daemon", status=0)
    assert "the hook /usr/bin/touch is not run" in r.stderr and not ran.exists()
    assert f"{path} is left out" in r.stderr


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ({"deviceNodes": [{"path": "/dev/absent0"}]}, "/dev/absent0: No such file"),
        ({"deviceNodes": [{"path": "/etc/passwd"}]}, "not a character device"),
        ({"deviceNodes": [{"path": "/dev/zero", "permissions": "r"}]}, "whole or not at all"),
        ({"deviceNodes": [{"path": "/dev/../x", "hostPath": "/dev/zero"}]}, "plain absolute"),
        ({"deviceNodes": "/dev/zero"}, "`deviceNodes` is not a list"),
        ({"mounts": [{"hostPath": "tmpfs", "containerPath": "/x", "type": "tmpfs"}]}, "type tmpfs"),
        ({"netDevices": [{"hostInterfaceName": "lo", "name": "net1"}]}, "needs `netDevices`"),
        ({"env": ["NAME"]}, "not NAME=VALUE"),
    ],
)
def test_what_cannot_be_given_is_refused(user, edits, cause):
    spec_with(user, "cdi/a.json", edits)
    r = user.run(*devices(0), sh="echo ran", status=125)
    assert r.stdout == "" and "sandbox.devices: vendor.test/gpu=0: " in r.stderr
    assert cause in r.stderr


def test_a_missing_device_is_explained(user, specs):
    def refusal(*flags):
        return user.run(*flags, "--", "true", status=125).stderr

    assert "there are: vendor.test/gpu=0 vendor.test/gpu=1" in refusal(*devices(2))
    assert "nvidia.com/gpu=0" in refusal("--set", "sandbox.devices=/dev/nvidia0")
    user.write(specs / "vendor.yaml", "kind: vendor.test/gpu\ndevices:\n\t- name: 0\n")
    assert "vendor.yaml:3: " in refusal(*devices(0))
    user.write(specs / "vendor.yaml", "cdiVersion: 1\nkind: a/b\nx: &a [*a, *a]\n")
    assert "vendor.yaml is not a CDI spec" in refusal(*devices(0))
