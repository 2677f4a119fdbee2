"""agentrun snapshot, rm, gc and --rm."""

import json
import os

import pytest

from changes_helpers import agent, changed, facts, modes, shell, tree
from lab import wait_until

ON_BASE = ("--set", "files.workspace=snapshot:base")


def create(user, name="base", folder="."):
    return facts(user, "snapshot", "create", name, folder)["digest"]


def stored(user, kind="trees"):
    return os.listdir(user.state / "snapshots" / kind)


def test_the_digest_goes_by_content_and_keeps_its_value(user, lab):
    shell(user, "mkdir d; echo x > d/f; ln -s d/f link; cp -r . ../twin; touch -d 2001-01-01 d/f")
    fixture = json.loads((lab.source / "tests/fixtures/snapshot-v1.json").read_text())
    digest = create(user)
    assert digest == create(user, "twin", "../twin") == fixture["digest"]
    (name,) = stored(user)
    info = json.loads((user.state / "snapshots/trees" / name / "info.json").read_text())
    assert info | {"created": fixture["info"]["created"]} == fixture["info"]
    seen = {digest}
    for edit in ("echo y > d/f", "chmod +x d/f", "mv d/f d/g", "ln -sf x link", "mkdir e"):
        shell(user, edit)
        seen.add(create(user))
    assert len(seen) == 6
    assert [row["name"] for row in facts(user, "snapshot", "ls")] == ["base", "twin"]


@modes
@pytest.mark.root
def test_a_run_on_a_snapshot_leaves_it_as_it_was(user, mode):
    shell(user, "echo old > f; echo secret > .env")
    digest = create(user)
    before = tree(user.state / "snapshots/trees")
    flags = ("--cache", "snapshot:base -> /cache", "--read", f"snapshot:{digest} -> /read")
    r = agent(
        user,
        "pwd; ls -A; cat f; echo new | tee f /cache/f; ! touch /read/x; cat /read/f",
        *(*ON_BASE, *flags, "--set", "files.hide=.env"),
        mode=mode,
    )
    assert r.stdout == "/workspace\nf\nold\nnew\nold\n"
    bases = {m["path"]: m.get("base") for m in r.events("start")[0]["mounts"]}
    assert bases["/workspace"] == bases["/cache"] == bases["/read"] == digest
    assert tree(user.state / "snapshots/trees") == before
    assert changed(user) == {"f": "modified"}
    assert "--to" in user.run("apply", status=125).stderr
    user.run("apply", "--to", ".", status=0)
    assert (user.workspace / "f").read_text() == "new\n"


@modes
@pytest.mark.root
def test_commit_makes_a_workspace_or_a_cache_the_next_base(user, mode):
    shell(user, "mkdir ~/cache; touch ~/cache/cold keep gone .env")
    flags = ("--cache", user.home / "cache", "--set", "files.hide=.env")
    work = "rm gone; touch new ~/cache/warm"
    agent(user, work, *flags, mode=mode)
    assert (
        "--keep-caches" in user.run("snapshot", "commit", "last", "~/cache", "c", status=125).stderr
    )
    agent(user, work, *flags, "--keep-caches", mode=mode)
    user.run("snapshot", "commit", "last", "~/cache", "c", status=0)
    user.run("snapshot", "commit", "last", user.workspace, "base", status=0)
    r = agent(user, "ls -A . /c | xargs", *ON_BASE, "--cache", "snapshot:c -> /c")
    assert r.stdout == ".: keep new /c: cold warm\n"


def test_one_in_use_stays_and_a_runs_diff_outlasts_its_name(user):
    user.write("f", "old\n")
    create(user)
    p = user.spawn(*ON_BASE, sh="echo new > f; echo ready; sleep 60")
    p.wait_for("ready")
    assert "in use" in user.run("snapshot", "rm", "base", status=125).stderr
    assert facts(user, "snapshot", "ls")[0]["in_use"]
    assert "is live" in user.run("rm", "last", status=125).stderr
    assert facts(user, "gc", "--all")["runs_kept"] == 1
    p.signal(15)
    p.wait()
    user.run("snapshot", "rm", "base", status=0)
    assert "-old\n+new\n" in user.run("diff", status=0).stdout
    assert facts(user, "gc", "--all")["trees"] == 1 and stored(user) == []


def test_concurrent_use_of_the_store(user):
    shell(user, "seq 50 | xargs touch")
    digest = create(user)
    commands = [
        *[("snapshot", "create", name, ".") for name in ("base", "base", "a", "b")],
        *[(*ON_BASE, "--", "test", "-e", "50"), ("gc",)] * 3,
    ]
    for p in [user.spawn(*command) for command in commands]:
        p.wait(status=0)
    assert [row["digest"] for row in facts(user, "snapshot", "ls")] == [digest] * 3
    assert len(stored(user)) == 1 and stored(user, "drafts") == []


def test_the_state_directory_never_gets_into_a_snapshot(user):
    user.write("f", "")
    env = {"AGENTRUN_HOME": str(user.workspace / "state")}
    user.run("snapshot", "create", "base", ".", env=env, status=0)
    assert agent(user, "ls", *ON_BASE, env=env).stdout == "f\n"
    r = user.run("snapshot", "create", "x", "state/keys", env=env, status=125)
    assert "state directory" in r.stderr


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("snapshot", "create", "../x", "."), "cannot be a name"),
        (("snapshot", "create", "x", "missing"), "No such file"),
        (("snapshot", "rm", "x"), "no snapshot 'x'"),
        (("snapshot", "commit", "last"), "RUN PATH NAME"),
        (("--cache", "snapshot:../x -> /x", "true"), "no snapshot"),
        (("--cache", "snapshot:x", "true"), "-> PATH"),
        (("--write", "snapshot:x -> /x", "true"), "never changes"),
    ],
)
def test_mistakes_are_explained(user, args, message):
    assert message in user.run(*args, status=125).stderr


AWKWARD = """
    import os, time
    for top in (".", "/cache"):
        os.chdir(top)
        for _ in range(1100):  # more than 1,024 descriptors, and than PATH_MAX
            os.mkdir("deep"); os.chdir("deep"); os.chmod("..", 0)
    print("ready", flush=True)
    time.sleep({})
    """


@pytest.mark.root
def test_rm_and_gc_cope_with_closed_deep_trees_and_crashes(user):
    shell(user, "mkdir ~/cache")
    flags = ("--cache", "~/cache -> /cache")
    user.run(*flags, "--name", "ended", py=AWKWARD.format(0), status=0)
    user.run("rm", "ended", status=0)
    assert user.runs() == [] and os.listdir(user.state / "names/ended") == []

    p = user.spawn(*flags, py=AWKWARD.format(60))
    p.wait_for("ready")
    p.signal(9)
    p.wait()
    (run,) = user.runs()
    assert len(list(run.glob("files/*.work"))) == 2
    user.write(user.state / "trash/interrupted/f", "")
    user.write(user.state / "snapshots/drafts/interrupted/f", "")
    counts = facts(user, "gc", "--older-than", "1h")
    assert counts == {"runs_removed": 0, "runs_kept": 1, "leftovers": 2, "trees": 1}
    # If the survey had begun, it stays: it is all that a crashed run knows of its base.
    assert set(os.listdir(run / "files")) - {"survey"} == {"0", "manifest.json"}
    assert facts(user, "gc", "--all")["runs_removed"] == 1
    assert user.runs() == [] == os.listdir(user.state / "trash")


@pytest.mark.root
def test_a_run_can_remove_itself(user):
    result = user.home / "result.json"
    r = user.run("--rm", "--result", result, sh="mkdir -m 0 d; exit 3", status=3)
    assert user.runs() == [] and "agentrun diff" not in r.stderr
    assert json.loads(result.read_text())["changes"]["added"] == 1


def test_commit_of_a_copy_has_none_of_the_hosts_later_edits(user):
    user.write("f", "old\n")
    agent(user, "echo x > shut; chmod 0 shut", mode="copy")
    user.write("f", "host\n")
    user.run("snapshot", "commit", "last", ".", "base", status=0)
    assert agent(user, "cat f; stat -c %a shut", *ON_BASE).stdout == "old\n0\n"


def test_a_long_lived_sandbox_can_be_committed_and_remove_itself(user):
    shell(user, "mkdir ~/cache")
    run = user.run("start", "--rm", "--cache", "~/cache -> /c", status=0).stdout.strip()
    user.run("exec", run, sh="touch /c/warm", status=0)
    user.run("snapshot", "commit", run, "/c", "base", status=0)
    user.run("stop", run, status=0)
    wait_until(lambda: user.runs() == [])
    assert agent(user, "ls", *ON_BASE).stdout == "warm\n"


def test_a_file_that_can_be_reflinked_is_not_copied(user, lab):
    """Told that the reflink was made, it writes no bytes; the lab cannot mount XFS or Btrfs."""
    pretend = lab.compile(lab.source / "tests/support/probes/pretend.c", "-lseccomp")
    user.write("f", "bytes")
    user.host(pretend, "reflink", "agentrun", "snapshot", "create", "linked", ".", status=0)
    create(user, "plain")
    sizes = {row["name"]: row["bytes"] for row in facts(user, "snapshot", "ls")}
    assert sizes == {"linked": 0, "plain": 5}


def test_gc_keeps_the_trees_while_a_newer_agentruns_run_may_need_one(user):
    create(user)
    manifest = agent(user, "true", *ON_BASE).run_dir / "files/manifest.json"
    manifest.write_text('{"format": 2}')
    user.run("snapshot", "rm", "base", status=0)
    assert facts(user, "gc")["trees"] == 0 and len(stored(user)) == 1
    assert facts(user, "gc", "--all")["trees"] == 1


def test_a_refused_continuation_names_the_run_that_last_was(user):
    create(user)
    earlier = agent(user, "touch f", *ON_BASE).run_dir.name
    assert f"--from {earlier}" in user.run("--from", "last", sh="true", status=125).stderr
