"""Working on the host while an agent runs: the true base, --merge, --force, moves and --from."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from changes_helpers import GIT, agent, changed, facts, modes, paths, shell, tree
from lab import wait_until

AGENT_EDIT, HOST_EDIT = "sed -i s/^2$/agent/ f", "sed -i s/^8$/host/ f"
BOTH = "1 agent 3 4 5 6 7 host 9\n"
COMMIT = f"git add -A; {GIT} commit -qm"
# So many newer files that the survey keeps no content of the older ones.
CROWD = "sleep 0.02; mkdir crowd; (cd crowd; touch $(seq 300))"


class Live:
    """A run whose agent does as it is told, step by step."""

    def __init__(self, user, *flags):
        self.process, self.steps = user.spawn(*flags, "--", "sh", "-e", stdin=subprocess.PIPE), 0
        self.do(":")
        self.files = self.process.run_dir / "files"

    def do(self, script):
        self.steps += 1
        self.process.send(f"{script}\necho step {self.steps}.\n".encode())
        self.process.wait_for(f"step {self.steps}.")

    def end(self):
        self.process.close_stdin()
        return self.process.wait(status=0)


def during(user, script, meanwhile, mode="overlay", surveyed=True):
    live = Live(user, "--set", f"files.mode={mode}")
    if not surveyed:
        (live.files / "survey").unlink()
    live.do(script)
    shell(user, meanwhile)
    return live.end()


@modes
@pytest.mark.root
def test_edits_during_the_run_are_merged_without_a_repository(user, mode):
    shell(user, "seq 9 > f")
    run = during(user, AGENT_EDIT + "; chmod +x f", HOST_EDIT + "; chmod o-r f", mode)
    assert "apply --merge" in run.stderr and not list(run.run_dir.glob("files/survey*"))
    patch = user.run("diff", "-p", status=0).stdout
    assert "-2\n+agent\n" in patch and "host" not in patch
    assert "--merge" in user.run("apply", status=125).stderr
    before = tree(user.workspace)
    assert paths(facts(user, "apply", "--merge", "-n")["merged"]) == ["f"]
    assert tree(user.workspace) == before
    assert user.run("apply", "--merge", status=0).stdout.startswith("merged    f\n")
    assert shell(user, "xargs < f; stat -c '%a %u' f") == f"{BOTH}751 {user.uid}\n"
    assert "f  (merged earlier)" in user.run("apply", status=0).stdout
    assert "give one of" in user.run("apply", "--merge", "--force", status=125).stderr


def test_git_apply_3way_keeps_an_edit_made_during_the_run(user):
    shell(user, f"seq 9 > f; {GIT} init -q; {COMMIT} one")
    during(user, AGENT_EDIT, f"{HOST_EDIT}; {COMMIT} two")
    assert shell(user, "agentrun diff | git apply --3way; xargs < f") == BOTH


def test_an_agent_that_read_before_the_hosts_edit_does_not_undo_it(user):
    shell(user, "seq 9 > f")
    live = Live(user)
    live.do("cp f /tmp/f")
    shell(user, HOST_EDIT)
    live.do("sed s/^2$/agent/ /tmp/f > new; mv new f")
    live.end()
    assert shell(user, "agentrun apply --merge >&2; xargs < f") == BOTH


@pytest.mark.parametrize("dirty", [False, True])
def test_git_supplies_the_base_of_a_clean_file_only(user, dirty):
    shell(user, f"mkdir sub; cd sub; seq 9 > f; {GIT} init -q ..; {COMMIT} one")
    shell(user, f"cd sub; {'echo 10 >> f' if dirty else ':'}; {CROWD}")
    user.workspace /= "sub"
    live = Live(user, "--set", "files.mode=copy")
    wait_until((live.files / "survey.index").exists)
    shell(user, f"{HOST_EDIT}; {COMMIT} two")
    live.do(AGENT_EDIT)
    live.end()
    agent(user, "true", "--from", "last")
    if dirty:
        lacking = user.run("diff", "-p", status=125)
        assert lacking.stdout == "" and "what it held then is unknown" in lacking.stderr
        assert "old content is unknown" in user.run("apply", "--merge", status=1).stdout
        assert {"agent", "2", "host", "8"} <= set(shell(user, "cat f").split())
    else:
        assert shell(user, "agentrun apply --merge >&2; xargs < f") == BOTH


@modes
def test_a_file_that_the_agent_wrote_over_is_kept_while_it_runs(user, mode):
    shell(user, f"seq 9 > f; echo made-up > secret; {CROWD}")
    live = Live(user, "--set", f"files.mode={mode}", "--set", "files.hide=secret")
    live.do(AGENT_EDIT + "; echo x > secret")
    (kept,) = wait_until(lambda: list(live.files.glob("originals/[0-9]*")))
    assert kept.read_text().startswith("1\n2\n")
    assert b"secret" not in (live.files / "survey").read_bytes()
    shell(user, HOST_EDIT)
    live.process.signal(9)
    live.process.wait()
    assert shell(user, "agentrun apply --merge >&2; xargs < f") == BOTH


def test_the_surveys_copies_do_not_count_against_the_disk_limit(user):
    shell(user, "for n in $(seq 8); do head -c 400k /dev/urandom > $n; done")
    live = Live(user, "--set", "limits.disk=1M")
    wait_until(lambda: (live.files / "survey.contents").stat().st_size > 3 << 20)
    live.do("sleep 0.1")
    assert live.end().result["outcome"] == "exited"


@modes
@pytest.mark.parametrize("surveyed", [True, False])
def test_folders_that_the_host_moved_or_chmodded_and_files_that_it_deleted(user, mode, surveyed):
    shell(
        user, "mkdir data out private ../newer ../results; echo mine | tee ../newer/f ../results/f"
    )
    shell(user, "echo old | tee data/f out/f private/f gone")
    script = "echo agent | tee -a data/f private/f gone; rm -r out"
    meanwhile = "mv data ../older; mv ../newer data; mv ../results out; chmod 700 private; rm gone"
    during(user, script, meanwhile, mode, surveyed)
    conflicts = paths(facts(user, "apply", status=125)["conflict"])
    assert conflicts == ["data/f", "gone"] or (not surveyed and {"data/f", "gone"} < set(conflicts))
    user.run("apply", "--merge", status=1)
    assert "mine" in shell(user, "cat data/f") and not (user.workspace / "gone").exists()
    assert shell(user, "cat out/results/f; stat -c %a private") == "mine\n700\n"


def test_work_nearby_on_the_host_is_no_conflict(user):
    shell(user, "mkdir d; echo old | tee d/f d/g d/h top")
    during(user, "echo new > d/f; mv d/g d/moved; touch top", "touch x d/x d/f; echo host > top")
    assert changed(user) == {"d/f": "modified", "d/g": "deleted", "d/moved": "added"}
    user.run("apply", status=0)


def test_a_folder_that_the_host_removed_comes_back_with_its_mode(user):
    shell(user, "mkdir -p a/b; chmod 700 a; chmod 750 a/b")
    during(user, "touch a/b/new", "rm -r a")
    assert shell(user, "agentrun apply >&2; stat -c %a a a/b a/b/new") == "700\n750\n644\n"


def test_overlaps_get_markers_once_and_binary_files_are_both_kept(user):
    shell(user, r"seq 9 > f; printf '\0old' > image; echo old > gone; cp f ../f")
    script = r"sed -i s/^8$/agent/ f; printf '\0agent' > image; rm gone; echo x > new"
    run = during(user, script, HOST_EDIT + r"; printf '\0host' > image; echo host > gone")
    beside = f"image.agent-{run.result['run']}"
    report = facts(user, "apply", "--merge", status=1)
    assert paths(report["unmerged"]) == ["f", "gone", "image"] and report["written"]
    assert report["unmerged"][2]["agent_version"] == beside
    assert Path(report["unmerged"][0]["kept"]).read_text().endswith("7\nhost\n9\n")
    merged = tree(user.workspace)
    assert b"7\n<<<<<<< host\nhost\n=======\nagent\n>>>>>>> agent\n9\n" in merged["f"][1]
    contents = [merged[path][1] for path in ("image", beside, "gone", "new")]
    assert contents == [b"\0host", b"\0agent", b"host\n", b"x\n"]
    assert beside in user.run("apply", "--merge", status=1).stdout
    assert tree(user.workspace) == merged

    shell(user, f"cp ../f f; {HOST_EDIT}")
    user.run("apply", "--merge", status=1)
    assert tree(user.workspace) == merged
    shell(user, f"echo settled > f; rm gone {beside}")
    user.run("apply", "--merge", status=0)
    assert shell(user, "cat f; ls") == "settled\nf\nimage\nnew\n"


def test_force_keeps_each_version_that_it_replaces(user):
    shell(user, "mkdir d; echo old | tee d/f gone")
    agent(user, "echo agent > d/f; rm gone")
    shell(user, "echo first | tee d/f gone")
    first = {c["path"]: c["kept"] for c in facts(user, "apply", "--force")["applied"]}
    shell(user, "echo second > d/f")
    folder = Path(user.run("apply", "--force", status=0).stdout.split()[-1])
    kept = [Path(path).read_text() for path in (first["d/f"], first["gone"], folder / "d/f")]
    assert kept == ["first\n", "first\n", "second\n"]
    assert shell(user, "cat d/f; ls") == "agent\nd\n"


def test_force_names_a_file_that_stood_in_a_folders_place(user):
    shell(user, "mkdir gone; touch gone/f")
    agent(user, "rm -r gone; mkdir new; touch new/f")
    shell(user, "rm -r gone; echo host | tee gone new")
    kept = {c["path"]: c["kept"] for c in facts(user, "apply", "--force")["applied"] if "kept" in c}
    assert [Path(kept[path]).read_text() for path in ("gone", "new")] == ["host\n"] * 2


def test_a_move_is_applied_whole_or_not_at_all(user):
    shell(user, "echo one > a; echo two > rules.md; echo six > b; echo ten > gone")
    agent(
        user,
        """mv a .envrc; mv b c; rm gone
        mkdir .claude; mv rules.md .claude; echo x >> .claude/rules.md""",
    )
    assert paths(facts(user, "apply", "last", "b")["held"]) == ["b"]
    report = facts(user, "apply")
    assert paths(report["held"]) == [".claude/rules.md", ".envrc", "a", "rules.md"]
    assert shell(user, "ls -A") == "a\nc\nrules.md\n"
    user.run("apply", "last", "--trust", ".envrc", status=0)
    user.run("apply", status=0)
    assert shell(user, "ls -A") == ".envrc\nc\nrules.md\n"


@modes
@pytest.mark.parametrize(("meanwhile", "later"), [(HOST_EDIT, ":"), (":", HOST_EDIT)])
def test_the_hosts_edit_follows_a_move(user, mode, meanwhile, later):
    shell(user, "mkdir d; seq 9 > d/f; seq 9 | tac > d/like; touch -r d/f d/like")
    during(user, "mv d e", "cd d; " + meanwhile, mode)
    shell(user, f"cd d; touch like; {later}")
    assert paths(facts(user, "apply", status=125)["conflict"]) == ["d/f"]
    assert paths(facts(user, "apply", "--merge")["merged"]) == ["e/f"]
    assert shell(user, "ls; xargs < e/f; head -1 e/like") == "e\n1 2 3 4 5 6 7 host 9\n9\n"


@modes
def test_from_after_apply_sees_later_edits_and_keeps_the_rest(user, mode):
    shell(user, "echo old | tee f undone")
    agent(user, "echo first | tee f undone later", mode=mode)
    shell(user, "agentrun apply last f undone; echo polished > f; echo old > undone")
    second = agent(user, "cat f undone later", "--from", "last", mode=mode)
    assert second.stdout == "polished\nold\nfirst\n" and "leaves out undone" in second.stderr
    assert paths(facts(user, "apply")["applied"]) == ["later"]


@modes
def test_from_keeps_the_first_runs_base(user, mode):
    shell(user, "seq 9 | tee f gone")
    first = agent(user, AGENT_EDIT + "; rm gone", mode=mode).result["run"]
    shell(user, HOST_EDIT + "; echo host >> gone")
    for _ in range(2):
        agent(user, "true", "--from", "last", mode=mode)
    user.run("rm", first, status=0)
    assert paths(facts(user, "apply", "--merge", status=1)["unmerged"]) == ["gone"]
    assert shell(user, "xargs < f; tail -1 gone") == BOTH + "host\n"


def test_from_names_what_it_cannot_carry(user):
    shell(user, "mkdir docs; echo old > docs/guide")
    agent(user, "echo first | tee docs/guide fine; mkfifo pipe")
    told = agent(user, "test -e fine", "-q", "--from", "last", "--set", "files.hide=docs").stderr
    assert "change to docs/guide: this run hides it" in told and "change to pipe:" in told
    assert "fine" not in told


def test_what_git_ignores_is_counted_apart_and_can_be_left_out(user):
    user.write(user.home / ".config/git/ignore", "*.swp\n")
    user.write(".gitignore", "node_modules/\n*.log\n!keep.log\n")
    shell(user, f"{GIT} init -q; {GIT} init -q lib; touch tracked.log; git add -f tracked.log")
    files = "node_modules/a/x node_modules/y x.log x.swp keep.log lib/x.log tracked.log sly"
    agent(user, f"mkdir -p node_modules/a; echo x | tee {files}; echo sly >> .gitignore")
    taken = [".gitignore", "keep.log", "lib/x.log", "sly", "tracked.log"]
    assert paths(c for c in facts(user, "diff")["changes"] if not c["ignored"]) == taken
    assert "5 that git does not ignore, and 4 that it does" in user.run("diff", status=0).stdout
    short = user.run("diff", "--skip-ignored", status=0).stdout
    assert short.count("diff --git") == 5 and "4 that git ignores left out" in short
    report = facts(user, "apply", "--skip-ignored")
    assert (paths(report["applied"]), report["ignored"]) == (taken, 4)
    assert not (user.workspace / "node_modules").exists()
    assert len(facts(user, "apply")["applied"]) == 4


def test_a_repository_that_cannot_be_read_is_named(user):
    shell(user, f"{GIT} init -q; echo x > .gitignore; git add .; git update-index --split-index")
    agent(user, "touch x")
    done = user.run("diff", "--stat", "--skip-ignored", status=0)
    assert "counts as ignored" in done.stderr and done.stdout.startswith("added     x\n")


@pytest.mark.parametrize("command", ["diff", "apply"])
def test_a_path_in_place_of_the_run_gets_the_right_command(user, command):
    agent(user, "mkdir src; touch src/x")
    assert f"agentrun {command} last src" in user.run(command, "src", status=125).stderr


def test_the_stored_lists_keep_their_formats(user, lab):
    """A crashed run's survey, then the sizes and the journal, as version 1 has them."""
    shell(user, "echo host > f")
    run = agent(user, "echo agent > f").run_dir
    (run / "files/changes").unlink()
    manifest = json.loads((run / "files/manifest.json").read_text())
    (run / "files/manifest.json").write_text(json.dumps(manifest | {"started_ns": 10}))
    fixtures = lab.source / "tests/fixtures"
    shutil.copy(fixtures / "survey-v1", run / "files/survey")
    (run / "files/survey.contents").write_text("xold\n")
    assert "@@\n-old\n+agent\n" in user.run("diff", status=0).stdout
    user.run("apply", "--merge", status=1)
    for name in ("changes.sizes", "applied"):
        assert (run / "files" / name).read_bytes() == (fixtures / f"{name}-v1").read_bytes()


@modes
@pytest.mark.parametrize("branch", ["topic", "nested/topic"])
def test_a_branch_that_the_agent_deleted_and_the_host_packed_is_listed(user, mode, branch):
    shell(user, f"touch f; {GIT} init -q; {COMMIT} one; git branch {branch}")
    during(user, f"git branch -qD {branch}", "git pack-refs --all", mode)
    assert changed(user)[f".git/refs/heads/{branch}"] == "deleted"
    user.run("apply", status=0)
    assert shell(user, "git branch") == "* main\n"
