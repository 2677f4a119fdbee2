"""What a release stored opens whole with the present programs.

`make check` unpacks it from a fixture. `make check-compat` also has each release store it afresh.
"""

import json
import os
import re
import shutil

import jwt
import pytest

import old_state
import releases
from lab import enter
from old_state import BEFORE, IN_IMAGE, RECORDED_OUTPUT, SIGNED_RUNS, WORK

FIXTURES = sorted(enter.SOURCE.glob("tests/fixtures/state-v*.tar.zst"))
CHANGES = {
    **dict.fromkeys([".envrc", "café \\xff", "dir/binary"], "added"),
    **dict.fromkeys(["edit", "link", "tool"], "modified"),
    **dict.fromkeys(["gone", "dir/deep/file"], "deleted"),
}
LISTING = r"""
    find . -mindepth 1 -printf '%p %y %m %l\n' -type f -exec cksum {} ';' | LC_ALL=C sort | cat -v
"""


@pytest.fixture(autouse=True, params=FIXTURES + releases.TREES, ids=lambda path: path.name)
def unpacked(request, lab, user, net):
    """Fills the user's folders, and returns whether that was from a fixture.

    A run knows some of the host's files only by inode and ctime, which unpacking changes: those
    that its agent deleted, and all of them if it crashed. In a fixture they count as edited since.
    """
    if request.param in releases.TREES:
        old_state.store(lab, user, net, releases.install(lab, request.param))
        return False
    if str(lab.top) != "/srv":
        pytest.skip("the fixture names paths in /srv, and this lab is elsewhere")
    archive = shutil.copy(request.param, user.tmp)
    user.host("tar", "--xattrs", "-xpf", archive, "-C", user.dir, status=0)
    return True


def facts(user, *args, status=0, **options):
    return json.loads(user.run(*args, "--json", status=status, **options).stdout)


def changed(user, run):
    return {item["path"]: item["change"] for item in facts(user, "diff", run)["changes"]}


def listing(user, folder):
    return user.host(sh=LISTING, cwd=folder, status=0).stdout


def listing_after(user, *scripts):
    """What these scripts leave in an empty folder, with no sandbox."""
    folder = user.host("mktemp", "-d", "-p", user.tmp, status=0).stdout.strip()
    user.host("sh", "-ec", "\n".join(scripts), cwd=folder, status=0)
    return listing(user, folder)


def without_new_fields(now, then):
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_new_fields(now[key], then[key]) for key in now if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_new_fields, now, then))
    return now


def documents(text):
    """The values in JSON, or in JSON lines."""
    return json.loads("[" + re.sub(r"(?m)^(\S.*\}|\})\n(?=\{)", r"\1,", text) + "]")


def test_every_question_gets_the_releases_answer_even_after_gc(user, unpacked):
    user.run("gc", status=0)
    answers = json.loads((user.home / "answers.json").read_text())
    assert len(answers) > 40
    for words, (status, then) in answers.items():
        if unpacked and ("deleted file mode" in then or words.startswith("diff crashed")):
            continue
        if words == "diff continued --patch" and "\n-host\n" in then:
            # The release made this patch against the host's newer file, which undid the edit.
            corrected = user.run(*words.split(), status=125)
            assert "the patch lacks edit" in corrected.stderr
            assert corrected.stdout == then[: then.index("diff --git a/edit")]
            continue
        now = user.run(*words.split(), status=status).stdout
        assert then, words
        if "--j" in words:
            then = documents(then)
            now = without_new_fields(documents(now), then)
        assert now == then, words


@pytest.mark.parametrize("run", ["overlay", "copy"])
def test_changes_are_continued_and_applied(user, run, unpacked):
    assert changed(user, run) == CHANGES
    assert facts(user, "diff", "last", cwd=run) == facts(user, "diff", run)
    continued = user.run("--from", run, sh=LISTING, cwd=run, status=0)
    assert continued.stdout == listing_after(user, BEFORE, WORK)

    applied = facts(user, "apply", run, *["--force"] * unpacked)
    assert [item["path"] for item in applied["held"]] == [".envrc"]
    assert listing(user, run) == listing_after(user, BEFORE, WORK, "rm .envrc")


def test_old_contents_and_conflicts_are_remembered(user):
    assert "\n-old\n+new\n" in user.run("diff", "applied", status=0).stdout
    refused = facts(user, "apply", "continued", status=125)
    assert [item["path"] for item in refused["conflict"]] == ["edit"]
    assert (user.workspace / "continued/edit").read_text() == "host\n"
    user.run("apply", "continued", "--force", status=0)
    expected = listing_after(user, BEFORE, "echo agent > edit; echo more > added")
    assert listing(user, "continued") == expected


def test_a_crashed_run_keeps_its_work(user):
    assert facts(user, "verify", "crashed", status=1)["verdict"] == "crashed"
    assert changed(user, "crashed") == CHANGES
    assert changed(user, "crashed-later") == {"added": "added", "edit": "modified"}
    refused = facts(user, "apply", "crashed-later", status=125)
    assert [item["path"] for item in refused["conflict"]] == ["edit"]


def test_records_are_read_verified_and_reported(user):
    denied = documents(user.run("log", "recorded", "--denied", "--json", status=0).stdout)
    assert {event["target"] for event in denied} == {"refused.test"}
    assert re.search(r"exec_exit.*\b7\b", user.run("log", "phases", status=0).stdout)

    verdicts = documents(user.run("verify", "--json", *SIGNED_RUNS, status=0).stdout)
    assert [each["verdict"] for each in verdicts] == ["verified"] * len(SIGNED_RUNS)
    page = user.run("report", *SIGNED_RUNS, "-o", "-", status=0).stdout
    for text in "refused.test", "model.test", "dir/binary", *(each["run"] for each in verdicts):
        assert text in page

    run = user.state / "runs" / facts(user, "verify", "recorded")["run"]
    recorded_hash = json.loads((run / "result.json").read_text())["egress_hash"]
    assert user.run("policy", "hash", run / "policy.ini", status=0).stdout.strip() == recorded_hash
    (run / "recording/stdout").write_text("forged\n")
    assert facts(user, "verify", "recorded", status=1)["verdict"] == "edited"


def test_a_recording_and_its_bundle_replay(user, net):
    asked = len(net.resolver.queries)
    user.run("export", "recorded", user.home / "new.bundle", status=0)
    for number, what in enumerate(["recorded", user.home / "run.bundle", user.home / "new.bundle"]):
        env = {"AGENTRUN_HOME": user.tmp / f"empty-{number}"} if number else {}
        again = user.run("replay", what, env=env, status=0)
        assert again.stdout == RECORDED_OUTPUT and "red" in again.stderr.splitlines()
        assert "exit status: same (3)" in again.stderr and "changed files: same" in again.stderr
    assert len(net.resolver.queries) == asked


def test_a_snapshot_is_run_on_and_keeps_its_digest(user):
    on = ["--set", "files.workspace=snapshot:base"]
    assert user.run(*on, sh=LISTING, status=0).stdout == listing_after(user, BEFORE)
    [base] = facts(user, "snapshot", "ls")
    assert user.run("snapshot", "create", "twin", "base", status=0).stdout.strip() == base["digest"]

    assert changed(user, "on-snapshot") == CHANGES
    for run, path in ("on-snapshot", "."), ("cached", "/cache"):
        user.run("snapshot", "commit", run, path, "base", status=0)
        assert user.run(*on, sh=LISTING, status=0).stdout == listing_after(user, BEFORE, WORK)
        user.run("snapshot", "rm", "base", status=0)


def test_an_image_is_run_in(user):
    done = user.run(*IN_IMAGE, sh="pwd; ls; cat note; echo $GREETING", status=0)
    assert done.stdout == "/app\nnote\nin the image\nhello\n"
    assert "\n-in the image\n+new\n" in user.run("diff", "in-image", status=0).stdout


def test_the_keys_still_sign(user):
    answers = json.loads((user.home / "answers.json").read_text())
    published = jwt.PyJWKSet.from_json(answers["keys --jwks"][1])
    before = (user.home / "token").read_text().strip()
    after = user.run("keys", "sign", input='{"sub": "after"}', status=0).stdout.strip()
    ids = [jwt.get_unverified_header(token)["kid"] for token in (before, after)]
    assert ids[0] != ids[1]
    assert jwt.decode(after, published[ids[1]], algorithms=["ES256"])["sub"] == "after"

    user.run("--", "true", status=0)
    key = facts(user, "verify", "last")["key"]
    assert key in answers["verify --public-key"][1]
    assert key == facts(user, "verify", "recorded")["key"] != facts(user, "verify", "copy")["key"]


def test_a_slurm_array_is_finished_and_reported(user):
    for command in "work", "report":
        job = old_state.slurm_job(1)
        done = user.host("agentrun-slurm", command, "out", cwd="slurm", env=job, status=0)
    assert done.stdout.startswith("2 of 2 tasks finished")
    out = user.workspace / "slurm/out"
    printed = [(out / f"tasks/{number}/0/stdout").read_text() for number in (1, 2)]
    assert printed == ["first red\n", "second red\n"]
    user.run("verify", "--key", out / "keys.pub", *out.glob("tasks/*/0/" + "?" * 12), status=0)


def test_all_of_it_can_be_removed(user):
    user.run("snapshot", "rm", "base", status=0)
    user.run("image", "rm", "small", status=0)
    user.run("gc", "--all", status=0)
    assert user.runs() == [] and os.listdir(user.state / "snapshots/trees") == []
