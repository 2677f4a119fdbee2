"""Git inside a run acts as it does outside, or agentrun says why not."""

import json
import re
import shutil

import pytest

from changes_helpers import GIT, agent, modes, shell

REPOSITORY = f"echo 1 > a; {GIT} init -q; git add .; {GIT} commit -qm one\n"
COMMIT = f"echo 2 > a; git add -A; {GIT} commit -qm two; git show --name-status --format=\n"
SUBMODULE = f"""mkdir ../lib; (cd ../lib; {REPOSITORY}); {REPOSITORY}
    git -c protocol.file.allow=always submodule -q add ../lib lib\n"""
slow = pytest.mark.slow

SETTINGS = """\ufeff# saved on Windows\r
[User] Name = "Grace \\"G\\"" \\\r
  Hopper ; a comment\r
\temail=home@lab.test\r
[credential]\r
\thelper = store\r
[http]\r
\textraHeader = Authorization: made-up\r
[core]\r
\texcludesFile = ~/ignored\r
[includeIf "%s"]\r
\tpath = work.inc\r
"""


def advice(run):
    return re.search(r"(?:pass|takes) (--.*)", run.stderr)[1].split()


@pytest.mark.parametrize(
    "condition,email",
    [("gitdir:{work}/", "work"), ("gitdir:elsewhere/", "home")]
    + [
        pytest.param(*case, marks=slow)
        for case in [
            ("gitdir/i:**/{NAME}/.git", "work"),
            ("gitdir:/*/.git", "home"),
            ("onbranch:m*", "work"),
            ("hasconfig:remote.*.url:https://lab.test/**", "work"),
        ]
    ],
)
def test_identity_and_ignore_file_come_in_and_no_credentials(user, condition, email):
    work = shell(user, REPOSITORY + "git remote add origin https://lab.test/a/b; pwd").strip()
    condition = condition.format(work=work, NAME=work.rpartition("/")[2].upper())
    user.write(user.home / ".gitconfig", SETTINGS % condition)
    user.write(user.home / "work.inc", "[user]\nemail = work@lab.test\n")
    user.write(user.home / "ignored", "*.secret\n")
    script = "touch key.secret; git status --porcelain; git config user.name; git config user.email"
    outside = shell(user, script)
    assert outside == f'Grace "G"   Hopper\n{email}@lab.test\n'
    assert agent(user, script).stdout == outside
    listed = agent(user, "git config --global --list --name-only").stdout
    assert listed == "user.name\nuser.email\n"


def test_hiding_the_settings_keeps_them_out(user):
    path = user.write(user.home / ".gitconfig", "[user]\nname = Grace\n")
    assert agent(user, "git config user.name").stdout == "Grace\n"
    agent(user, "! git config user.name", "--set", f"files.hide={path}")


def test_nothing_in_the_workspace_chooses_a_file_to_bring_in(user):
    user.write(user.home / "key", "made-up\n")
    shell(user, REPOSITORY + "git config core.excludesFile ~/key")
    agent(user, "test ! -e ~/.config/git/ignore")
    shell(user, "ln -s ~/key list; git config --global core.excludesFile $PWD/list")
    agent(user, "test ! -e ~/.config/git/ignore")
    shell(user, "git config --global core.excludesFile ~/key")
    agent(user, "grep -q made-up ~/.config/git/ignore")


def test_a_filter_that_does_not_come_in_is_named(user):
    shell(user, REPOSITORY + "git config --global filter.crypt.clean cat")
    assert "filter" not in agent(user, "true").stderr
    user.write(".gitattributes", "*.key filter=crypt\n")
    assert "filter crypt does not run inside" in agent(user, "true").stderr


@slow
@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
def test_lfs_files_are_committed_as_pointers_and_come_home(user):
    shell(user, f"git lfs install --skip-repo; {REPOSITORY} git lfs track '*.bin'")
    run = agent(user, "echo large > x.bin\n" + COMMIT + "git show HEAD:x.bin")
    assert "oid sha256:" in run.stdout and "filter" not in run.stderr
    assert " 0 held back" in user.run("apply", status=0).stdout
    assert shell(user, "git status -s; rm x.bin; git checkout -q x.bin; cat x.bin") == "large\n"


@modes
@pytest.mark.parametrize("version", [2, pytest.param(4, marks=slow)])
def test_a_hidden_tracked_file_is_not_committed_as_deleted(user, mode, version):
    shell(user, f"mkdir keys; echo k | tee prod.env keys/1 keys/22 keys2 z; {REPOSITORY}")
    shell(user, f"git update-index --index-version {version}")
    hide = ["--set", "files.hide=prod.env", "--set", "files.hide=keys"]
    assert "no files changed" in agent(user, "true", *hide, mode=mode).stderr
    script = "git fsck; git reset -q --hard; test ! -e prod.env; rm keys2\n" + COMMIT
    run = agent(user, script, *hide, mode=mode)
    assert run.stdout == "M\ta\nD\tkeys2\n" and "the history shows the content" in run.stderr
    user.run("apply", status=0)
    assert shell(user, "echo 2 > prod.env; git status -s") == " M prod.env\n"


def test_a_sub_folder_shows_no_history_until_the_flag_is_given(user):
    top = shell(user, "mkdir web; touch web/page\n" + REPOSITORY + "pwd").strip()
    run = agent(user, "! git log; test ! -e ../a", cwd=f"{top}/web")
    run = agent(user, "git log --format=%s; ls", *advice(run), cwd=f"{top}/web")
    assert run.stdout == "one\npage\n" and "git" not in run.stderr.replace(top, "")


def test_a_submodule_commits_to_its_own_repository_and_sees_no_other(user):
    top = shell(user, SUBMODULE + "pwd").strip()
    agent(user, "test ! -e ../a; test ! -e ../.git/HEAD\n" + COMMIT, cwd=f"{top}/lib")
    user.run("apply", status=0, cwd=f"{top}/lib")
    run = agent(user, "! git status", "--set", "files.workspace=. -> /w", cwd=f"{top}/lib")
    assert 'leave "->" out' in run.stderr
    assert shell(user, "cd lib; git fsck; git status -s; git log --format=%s") == "two\none\n"


def test_write_in_a_linked_worktree_reads_the_repository_and_gives_the_flag(user):
    side = shell(user, REPOSITORY + "git worktree add -q ../side; cd ../side; pwd").strip()
    run = agent(user, "echo 2 > a; git status -s; ! git add a", "--write", ".", cwd=side)
    assert run.stdout == " M a\n"
    agent(user, COMMIT, "--write", ".", *advice(run), cwd=side)
    assert shell(user, "git log --format=%s side") == "two\none\n"


def test_write_warns_of_hooks_and_claims_no_count(user):
    assert "hooks" not in agent(user, "true", "--write", ".").stderr
    shell(user, REPOSITORY + "mkdir out")
    run = agent(user, "echo 2 > a", "--write", ".", "--result", user.home / "result")
    assert "hooks and settings are not guarded" in run.stderr
    assert "no files changed" not in run.stderr and "was not counted" in run.stderr
    assert json.loads((user.home / "result").read_text()).get("changes") is None
    run = agent(user, "touch out/x", "--write", "out")
    assert "hooks" not in run.stderr and "no files changed" not in run.stderr
    run = user.run("start", "--write", ".", status=0)
    user.run("stop", run.stdout.strip())
    assert "hooks and settings are not guarded" in run.stderr
