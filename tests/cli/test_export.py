"""Bundles: made by one user and replayed by another, who does not trust them."""

import gzip
import hashlib
import io
import json
import os
import subprocess
import tarfile

import jwt
import pytest

from lab import images
from lab.models import Call, Provider, Say
from lab.tasks import FetchingTask

TREE = "trees/" + "a" * 64
AGENT = """
import datetime, json, subprocess, urllib.request
messages = [{"role": "user", "content": f"It is {datetime.datetime.now()}. Do the task."}]
while True:
    tools = [{"type": "function", "function": {"name": "sh"}}]
    body = json.dumps({"model": "m", "messages": messages, "tools": tools}).encode()
    reply = urllib.request.urlopen("https://api.openai.com/v1/chat/completions", body)
    messages.append(json.load(reply)["choices"][0]["message"])
    if not messages[-1].get("tool_calls"):
        break
    call = messages[-1]["tool_calls"][0]
    output = subprocess.getoutput(json.loads(call["function"]["arguments"])["command"])
    messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
print(messages[-2]["content"], messages[-1]["content"])
raise SystemExit(4)
"""


def seal(content, version=1):
    label = b"\x50\x2a\x4d\x18\x54\0\0\0agentrun-bundle %03d " % version
    return content + label + hashlib.sha256(content).hexdigest().encode()


def forge(script, policy="", entries=(), exchanges="", **fields):
    """A bundle as somebody might make it by hand. An entry is a name and a text, or a TarInfo."""
    recipe = {"format": 1, "command": ["sh", "-c", script], "env": ["PATH=/usr/bin:/bin"]}
    recipe |= {"cwd": "/", "mounts": []} | fields
    files = {"recipe.json": json.dumps(recipe), "policy.ini": policy, "ending.json": "{}"}
    files |= {f"recording/{name}": "" for name in ("stdin", "stdout", "stderr", "bodies")}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for entry in [*files.items(), ("recording/exchanges.jsonl", exchanges), *entries]:
            if isinstance(entry, tarfile.TarInfo):
                tar.addfile(entry)
                continue
            info = tarfile.TarInfo(entry[0])
            info.size = len(entry[1])
            tar.addfile(info, io.BytesIO(entry[1].encode()))
    return seal(packed.getvalue())


def link(name, target):
    info = tarfile.TarInfo(name)
    info.type, info.linkname = tarfile.SYMTYPE, str(target)
    return info


def two_faced(packed):
    """A tar archive with one small file, and also a gzip stream with that in its extra field."""
    cover = tarfile.TarInfo("\x1f\udc8b\x08\x04\x01\x01\x01\x01\x01\x03\x01\x08")
    front = cover.tobuf(tarfile.USTAR_FORMAT, "ascii").ljust(12 + 0x801, b"\0")
    return front + gzip.compress(packed)[10:]


def hand_over(user, other_user, *flags):
    user.run("export", *flags, "last", user.home / "run.bundle", status=0)
    return other_user.write("run.bundle", (user.home / "run.bundle").read_bytes())


def test_an_agents_run_is_replayed_by_another_user(user, other_user, net, lab):
    task = FetchingTask(lab, net)
    model = net.https("api.openai.com", Provider([Call("sh", command=task.command), Say("Done.")]))
    flags = ["--record", "-p", "openai", *task.flags]
    first = user.run(*flags, py=AGENT, env={"OPENAI_API_KEY": "made-up-key"}, status=4)
    assert first.stdout == "cloned installed Done.\n"
    bundle = hand_over(user, other_user)
    task.stop(model)

    again = other_user.run("replay", bundle, "--read", lab.venv, status=0)
    assert again.stdout == first.stdout and "exit status: same (4)" in again.stderr
    task.check_same_diff(user, other_user)


def test_an_image_travels_unless_it_is_left_out(user, other_user):
    flags = images.add(user, "small", images.entry("testbed/note", "in the image\n"))
    flags += ["--set", "files.workspace=image:/testbed", "--set", "sandbox.user=root"]
    user.run("--record", *flags, sh="cat note; echo last > note", status=0)
    light = hand_over(user, other_user, "--no-image")
    assert "is not here" in other_user.run("replay", light, status=125).stderr
    whole = hand_over(user, other_user)
    assert other_user.run("replay", whole, status=0).stdout == "in the image\n"
    other_user.run("replay", hand_over(user, other_user, "--no-image"), status=0)
    whole = hand_over(user, other_user)
    shell = other_user.run("replay", "--shell=last", whole, input="cat note", status=0)
    assert shell.stdout == "in the image\nlast\n"


def test_export_warns_of_credentials_and_keeps_odd_files(user):
    token = "ghp_" + "a1B2" * 9
    user.write("config.txt", f"{'x' * (256 * 1024 - 20)} {token}\n")
    user.write(os.fsdecode(b"caf\xc3\xa9 \xff"), "odd\n", mode=0o755)
    (user.workspace / "out").symlink_to("/nowhere")
    user.run(sh="true", status=0)
    assert "--record" in user.run("export", "last", "x", status=125).stderr
    user.run("--record", sh="cat caf*; readlink out; stat -c '%a %Y' caf*", status=0)
    done = user.run("export", "--json", "last", user.home / "b", status=0)
    [found] = json.loads(done.stdout)["credentials"]
    assert found["path"].endswith("/config.txt") and "config.txt" in done.stderr
    assert token not in done.stdout + done.stderr
    user.run("replay", user.home / "b", env={"AGENTRUN_HOME": str(user.home / "empty")}, status=0)


@pytest.mark.parametrize("live", [[], ["--live"]])
def test_a_bundle_gets_nothing_of_the_host(user, net, live):
    web, raw = net.http("web.test"), net.tcp("raw.test", 7)
    private = user.write(user.home / "private/note", "private\n").parent
    policy = f"""
[sandbox]
root = /
seccomp = nested
[files]
workspace = {private} -> /a
read = {private} -> /b
write = {private} -> /c
[env]
pass = MINE
[monitor]
command = touch {private}/monitor
[network]
allow = web.test, raw.test:7
publish = 18080 -> 80
[service s]
host = api.test
allow = GET /**
upstream = http://web.test
secret = cmd:touch {private}/secret
"""
    kinds = ("workspace", "read", "write", "cache")
    mounts = [{"access": kind, "source": str(private), "path": f"/{kind}"} for kind in kinds]
    script = f"""cat /[abc]/note /workspace/note /read/note /write/note /cache/note {private}/note
        echo "$MINE"; curl -sf web.test api.test raw.test:7; unshare -U echo nested; echo ran"""
    bundle = user.write("b", forge(script, policy, mounts=mounts))
    done = user.run("replay", *live, bundle, env={"MINE": "mine"}, status=1)
    assert done.stdout == "\nran\n" and "--read 'DIR -> /read'" in done.stderr
    assert os.listdir(private) == ["note"] and done.events("publish") == []
    assert web.connections == raw.connections == [] and not net.resolver.names

    flags = ["--read", f"{private} -> /read", "--env", "MINE", "--allow", "web.test"]
    done = user.run("replay", *live, *flags, bundle, env={"MINE": "mine"}, status=1)
    assert done.stdout.startswith("private\nmine\n") and len(web.requests) == len(live)


def test_a_damaged_bundle_leaves_nothing(user):
    good = forge("true")
    digest = "sha256:" + "a" * 64
    mounts = [{"access": "read", "path": "/x", "digest": digest}]
    outside = user.write(user.home / "outside/note", "").parent
    huge = tarfile.TarInfo("huge")
    huge.size = 1 << 60
    image = [(f"{TREE}/image.json", '{"format": 1}'), link(f"{TREE}/root", "/")]
    cases = [
        (b"", "cut short"),
        (good[:-9], "cut short"),
        (good[:600] + b"!" + good[601:], "digest is wrong"),
        (seal(b"x" * 2000, version=2), "newer agentrun"),
        (seal(b"x" * 2000), "not a whole tar archive"),
        (seal(huge.tobuf()), "more than the state directory has free"),
        (seal(two_faced(huge.tobuf() + bytes(1 << 18))), "more than the state directory has free"),
        (forge("true", format=2), "newer agentrun"),
        (forge("true", env=["no equals sign"]), "recipe.json is damaged"),
        (forge("true", "[network]\nnew_key = 1"), "new_key"),
        (forge("true", "[policy]\nextends = /etc/passwd"), "extends"),
        (forge("true", entries=[("../../escape", "x")]), '".."'),
        (forge("true", entries=[link("up", outside), ("up/escape", "x")]), "up/escape"),
        (forge("true", entries=[link("recording/stdin", outside / "note")]), "stdin is missing"),
        (forge("true", mounts=mounts), "are missing"),
        (forge("true", mounts=mounts, entries=[link(TREE, outside)]), "are missing"),
        (forge("true", image=digest, entries=image), "image is damaged"),
        (forge("true", mounts=mounts, entries=image, image="sha256:" + "b" * 64), "is not here"),
    ]
    for content, message in cases:
        assert message in user.run("replay", user.write("b", content), status=125).stderr
    assert [path for path in user.state.rglob("*") if not path.is_dir()] == []
    assert list(user.state.glob("snapshots/*/*")) == [] and os.listdir(outside) == ["note"]


def test_a_bundles_folder_cannot_pose_as_an_image_of_the_host(user):
    mounts = [{"access": "read", "path": "/x", "digest": "sha256:" + "a" * 64}]
    entries = [(f"{TREE}/image.json", '{"format": 1}'), link(f"{TREE}/root", "/")]
    user.run("replay", user.write("b", forge("true", mounts=mounts, entries=entries)), status=1)
    [tree] = (user.state / "snapshots/trees").iterdir()
    posing = user.write("b", forge("echo ran", image=f"sha256:{tree.name}"))
    assert "is damaged" in user.run("replay", posing, status=125).stderr


@pytest.mark.parametrize("policy", ["", "[sandbox]\nuser = root"])
def test_a_bundle_does_not_choose_whom_a_token_names(user, net, lab, policy):
    api = net.https("api.test")
    service = "[service a]\nhost = api.test\nallow = GET /\nheader = X-Agent: {identity}"
    mine = user.policy(f"[network]\nca = {lab.ca.file}\n{service}")
    bundle = forge("curl -s https://api.test", policy, user="admin", home="/home/admin")
    done = user.run("replay", "--live", "-p", mine, user.write("b", bundle), status=1)
    claims = jwt.decode(api.requests[0].headers["X-Agent"], options={"verify_signature": False})
    assert claims["owner"] == done.result["owner"] == user.name
    assert f"/owner/{user.name}/" in claims["sub"]


def test_a_bundle_cannot_ask_for_the_replayers_input(user):
    ending = [("ending.json", '{"recording": {"terminal": true}}'), ("recording/stdin", "its\n")]
    bundle = user.write("b", forge("cat", entries=ending))
    assert user.run("replay", bundle, input="mine\n", status=1).stdout == "its\n"


@pytest.mark.parametrize("kind", ["snapshot", "image", "covered"])
def test_what_the_agent_was_not_shown_is_not_exported(user, kind):
    user.write("keys/key", "made-up-unseen")
    user.write("note", "made-up-seen")
    if kind == "snapshot":
        user.run("snapshot", "create", "base", user.workspace, status=0)
        flags = ["--set", "files.workspace=snapshot:base", "--set", "files.hide=keys"]
    elif kind == "image":
        files = images.entry("w/keys/key", "made-up-unseen"), images.entry("w/note", "made-up-seen")
        flags = [*images.add(user, "base", *files, WorkingDir="/w"), "--set", "files.hide=/w/keys"]
    else:
        cover = user.write(user.home / "cover/other", "").parent
        flags = ["--cache", f"{cover} -> {user.workspace}/keys"]
    script = "cat note keys/key; true"
    assert user.run("--record", *flags, sh=script, status=0).stdout == "made-up-seen"
    user.run("export", "last", user.home / "b", status=0)
    packed = subprocess.check_output(["zstd", "-dc", user.home / "b"])
    assert b"made-up-seen" in packed and b"made-up-unseen" not in packed
    user.run("replay", user.home / "b", env={"AGENTRUN_HOME": str(user.home / "empty")}, status=0)


def test_a_root_folder_that_stayed_behind_is_named(user):
    user.run("--record", "--set", "sandbox.root=/", sh="true", status=0)
    user.run("export", "last", user.home / "b", status=0)
    assert "root was" not in user.run("replay", "last", status=0).stderr
    assert "the run's root was / on its host" in user.run("replay", user.home / "b").stderr


def test_damaged_exchanges_fail_the_replay(user):
    bundle = forge("curl -s web.test", "[network]\nallow = web.test", exchanges='{"format":1}\n[\n')
    assert "exchange 1 is damaged" in user.run("replay", user.write("b", bundle), status=125).stderr


def test_format_1_still_replays(user, lab):
    bundle = user.write("b", (lab.source / "tests/fixtures/bundle-v1.tar.zst").read_bytes())
    assert user.run("replay", bundle, status=0).stdout == "piped\nfrozen\nhello from web.test\n"
