"""Signatures, and what `verify` says of each way in which a run's files can change."""

import hashlib
import json
import shutil
import signal
import subprocess

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

NOISY = "getent hosts a.test b.test; exit 3"
FILES = ("run.json", "policy.ini", "result.json", "audit.jsonl", "signature.json")


def verdict(user, *args, **options):
    r = user.run("verify", "--json", *args, **options)
    answer = json.loads(r.stdout)
    assert r.returncode == (answer["verdict"] != "verified") == (not answer["ok"])
    return answer["verdict"]


def copy_of(run_dir, to):
    to.mkdir(parents=True)
    for name in FILES:
        shutil.copy(run_dir / name, to)
    return to


def rechain(lines):
    prev = "0" * 64
    for seq, line in enumerate(lines, 1):
        line = json.dumps({**json.loads(line), "seq": seq, "prev": prev}, separators=(",", ":"))
        prev = hashlib.sha256(line.encode()).hexdigest()
        yield line + "\n"


@pytest.mark.root
def test_any_ed25519_library_can_check_a_run(user):
    run = user.run(sh=NOISY, status=3).run_dir
    assert "verified" in user.run("verify", status=0).stdout
    key = user.run("verify", "--public-key", status=0).stdout.strip()

    lines = (run / "audit.jsonl").read_bytes().splitlines()
    message = f"agentrun signature v1\nrun {run.name}\n"
    for name in FILES[:3]:
        message += f"{name} {hashlib.sha256((run / name).read_bytes()).hexdigest()}\n"
    message += f"audit.jsonl {len(lines)} {hashlib.sha256(lines[-1]).hexdigest()}\n"
    signature = json.loads((run / "signature.json").read_text())["signature"]
    public = Ed25519PublicKey.from_public_bytes(bytes.fromhex(key.removeprefix("ed25519:")))
    public.verify(bytes.fromhex(signature), message.encode())


def test_every_ending_is_signed(user):
    user.run("--timeout", "50ms", "--", "sleep", "9", status=124)
    user.run("--", "no-such-command", status=127)
    user.run("--read", "/no/such/folder", "--", "true", status=125)
    user.run("--result", "/dev/full", "--", "true", status=125)
    r = user.run("verify", *user.runs(), status=0)
    assert r.stdout.count(" verified: ") == 4


def test_each_change_to_the_record_is_named(user):
    run = user.run(sh=NOISY, status=3).run_dir
    other = (user.run(sh=NOISY, status=3).run_dir / "audit.jsonl").read_text()
    record = run / "audit.jsonl"
    first, second, third, *rest = lines = record.read_text().splitlines(keepends=True)
    allowed = second.replace('"deny"', '"allow"')
    assert allowed != second
    for expected, changed in [
        ("edited", [first, allowed, third, *rest]),
        ("edited", rechain([first, allowed, third, *rest])),
        ("edited", [*lines[:-1], lines[-1].replace('"exit_code":3', '"exit_code":0')]),
        ("edited", [first, second.replace('"seq":2', '"seq":9'), third, *rest]),
        ("edited", [first, "nonsense\n", third, *rest]),
        ("edited", [first, second, second, third, *rest]),
        ("edited", rechain([*lines, second])),
        ("edited", [*lines, "{"]),
        ("reordered", [first, third, second, *rest]),
        ("reordered", [first, third, *rest, second]),
        ("reordered", lines[::-1]),
        ("shortened", lines[:-1]),
        ("shortened", lines[1:]),
        ("shortened", [first, third, *rest]),
        ("shortened", rechain([first, third, *rest])),
        ("shortened", ["".join(lines)[:-5]]),
        ("shortened", []),
        ("swapped", [other]),
        ("verified", lines),
    ]:
        record.write_text(text := "".join(changed))
        assert verdict(user, run.name) == expected, text


def test_each_change_to_the_other_files_is_named(user):
    run = user.run(sh=NOISY, status=3).run_dir
    other = user.run("--allow", "a.test", "--", "true", status=0).run_dir
    pristine = copy_of(run, user.home / "pristine")

    def edit(name, old, new):
        return lambda: (run / name).write_text((run / name).read_text().replace(old, new))

    def swap(*names):
        return lambda: [shutil.copy(other / name, run) for name in names]

    def remove(*names):
        return lambda: [(run / name).unlink() for name in names]

    for number, (expected, change) in enumerate([
        ("edited", edit("result.json", '"exit_code": 3', '"exit_code": 0')),
        ("edited", edit("run.json", "getent", "echo")),
        ("edited", edit("signature.json", '"events": ', '"events": 1')),
        ("edited", edit("signature.json", "{", "")),
        ("edited", swap("policy.ini")),
        ("swapped", swap("result.json")),
        ("swapped", swap("signature.json")),
        ("swapped", swap(*FILES)),
        ("shortened", remove("audit.jsonl")),
        ("shortened", remove("result.json")),
        ("unsigned", remove("signature.json")),
        ("unsigned", remove("signature.json", "result.json")),
    ]):  # fmt: skip
        change()
        assert verdict(user, run.name) == expected, number
        user.host("cp", "-r", f"{pristine}/.", run, status=0)
    assert verdict(user, run.name) == "verified"


def test_a_crash_is_not_taken_for_tampering(user):
    process = user.spawn(sh="getent hosts a.test; echo ready; read x", stdin=subprocess.PIPE)
    process.wait_for("ready")
    assert verdict(user) == "live"
    process.signal(signal.SIGKILL)
    process.wait()
    record = user.runs()[0] / "audit.jsonl"
    record.write_text(record.read_text() + '{"seq":')
    assert verdict(user) == "crashed"
    record.write_text(record.read_text().replace('"start"', '"begin"') + "\n")
    assert verdict(user) == "edited"


def test_on_another_machine(user):
    copy = copy_of(user.run("--", "true", status=0).run_dir, user.workspace / "evidence")
    key = user.run("verify", "--public-key", status=0).stdout
    user.write("signer.pub", f"# the evaluation host\n{key}")
    elsewhere = {"env": {"AGENTRUN_HOME": str(user.home / "elsewhere")}}

    assert verdict(user, copy, **elsewhere) == "untrusted"
    assert verdict(user, "evidence", "--key", "signer.pub", **elsewhere) == "verified"
    assert verdict(user, copy, "--key", key.strip(), **elsewhere) == "verified"
    stranger = user.run("verify", "--public-key", status=0, **elsewhere).stdout.strip()
    assert verdict(user, copy, "--key", stranger) == "untrusted"
    assert "64 hex digits" in user.run("verify", "--key", "ed25519:12", status=125).stderr
    assert "not the directory of a run" in user.run("verify", user.home, status=125).stderr


def test_the_first_stored_format(user, lab):
    fixtures = lab.source / "tests/fixtures"
    copy = copy_of(fixtures / "signed-v1", user.workspace / "run")
    assert verdict(user, copy, "--key", (fixtures / "signed-v1.pub").read_text()) == "verified"


def test_a_key_that_cannot_sign_stops_the_launch(user):
    user.run("--", "true", status=0)
    (user.state / "keys/record.1.json").write_text("{}")
    r = user.run("--", "echo", "ran", status=125)
    assert r.stdout == "" and "record.1.json is damaged" in r.stderr


@pytest.mark.parametrize("name", FILES)
def test_a_fifo_in_a_copied_run_hangs_nothing(user, name):
    copy = user.tmp / "copy"
    copy.mkdir()
    run = user.run("--", "true", status=0).run_dir
    user.host("cp", *(run / other for other in FILES if other != name), copy, status=0)
    user.host("mkfifo", copy / name, status=0)
    assert user.run("verify", copy, timeout=20).returncode in (1, 125)
    user.run("report", copy, "-o", "-", timeout=20)
