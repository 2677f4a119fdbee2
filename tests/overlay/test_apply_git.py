"""What apply lets into the host's repositories, and what git would run from the work tree."""

import pytest

from changes_helpers import GIT, agent, facts, paths, shell

REPOSITORY = f"echo 1 > a; {GIT} init -q; git add a; {GIT} commit -qm one\n"


def write(*files):
    return f"for f in {' '.join(files)}; do mkdir -p $(dirname $f); echo '# x' >> $f; done\n"


def held(user):
    return paths(facts(user, "apply")["held"])


@pytest.mark.parametrize(
    "script",
    [
        f"rm -rf .git; echo 2 > a; {GIT} init -q; git add a; {GIT} commit -qm new",
        "rm -rf .git/objects/* .git/HEAD",
        "for f in .git/objects/??/*; do rm -f $f; echo junk > $f; done",
        f"echo 2 > a; {GIT} commit -qam two; git gc -q",
    ],
)
def test_the_hosts_history_is_never_lost(user, script):
    commit = shell(user, REPOSITORY + "git rev-parse HEAD").strip()
    agent(user, script)
    out = user.run("apply", status=0).stdout
    assert "of git's objects stay" in out and ".git/objects" not in out
    assert shell(user, f"git fsck > /dev/null; git show {commit}:a") == "1\n"


@pytest.mark.parametrize("pack", ["", "git repack -qd"])
def test_a_new_object_must_be_what_its_name_says(user, pack):
    shell(user, REPOSITORY)
    commit = f"echo good > a; {GIT} commit -qam two; {pack}\n"
    forgery = """cd .git/objects; other=$(echo evil | git hash-object -w --stdin | sed 's,..,&/,')
        good=$(git rev-parse HEAD:a | sed 's,..,&/,'); test ! -e $good || cp -f $other $good
        for f in pack/*.idx; do test ! -e $f || { chmod u+w $f
            printf XXXXXX | dd of=$f bs=1 seek=1040 conv=notrunc; }; done"""
    agent(user, commit + forgery)
    assert "does not hold the git objects" in user.run("apply", "--force", status=125).stderr
    assert shell(user, "git log --format=%s; cat a") == "one\n1\n"
    agent(user, commit)
    user.run("apply", status=0)
    assert shell(user, "git fsck; git show HEAD:a") == "good\n"


def test_the_summary_names_branches_that_move_or_go(user):
    shell(user, REPOSITORY + "git branch mine")
    agent(user, f"git branch -D mine; {GIT} commit -q --allow-empty -m two")
    out = user.run("diff", "--stat", status=0).stdout
    assert "deleted   .git/refs/heads/mine" in out and "modified  .git/refs/heads/main\n" in out


@pytest.mark.parametrize("pack", ["", "git pack-refs --all"])
def test_a_replaced_object_cannot_disguise_a_commit(user, pack):
    shell(user, REPOSITORY)
    agent(
        user,
        f"""git checkout -qb topic; echo real > a; {GIT} commit -qam real
        echo 1 > a; git add a; fake=$({GIT} commit-tree -m fake $(git write-tree))
        git replace HEAD $fake; {pack}""",
    )
    assert len(held(user)) >= 1
    assert shell(user, "git replace -l; git log --format=%s main") == "one\n"


@pytest.mark.parametrize("folder", [".", "remote.git"])
def test_a_bare_repository_takes_no_forged_object_or_replacement(user, folder):
    shell(user, f"mkdir ../src; (cd ../src; {REPOSITORY}); git clone -q --bare ../src {folder}")
    start = f"cd {folder}; other=$(echo evil | git hash-object -w --stdin)\n"
    forge = f"mkdir objects/00; cp objects/$(echo $other | sed 's,..,&/,') objects/00/{'1' * 38}"
    agent(user, start + forge)
    assert "does not hold the git objects" in user.run("apply", status=125).stderr
    agent(user, start + "git replace $(git rev-parse HEAD:a) $other; git pack-refs --all")
    user.run("apply", status=0)
    assert shell(user, f"cd {folder}; git show HEAD:a") == "1\n"


def test_a_run_cannot_cut_the_history_short(user):
    shell(user, REPOSITORY)
    agent(user, f"{GIT} commit -q --allow-empty -m two; git rev-parse HEAD > .git/shallow")
    assert held(user) == [".git/shallow"]
    assert shell(user, "git log --format=%s") == "two\none\n"


def test_what_git_would_believe_about_a_pack_is_left_out(user):
    shell(user, REPOSITORY + "git -c pack.writeReverseIndex=false repack -qad")
    agent(user, "f=$(ls .git/objects/pack/*.pack); touch ${f%pack}rev ${f%pack}bitmap b")
    user.run("apply", status=0)
    assert shell(user, "ls b; ls .git/objects/pack | sed 's/.*[.]//'") == "b\nidx\npack\n"


@pytest.mark.parametrize(
    "before,theirs",
    [
        (REPOSITORY, ""),
        (REPOSITORY, "git update-index --index-version 4"),
        (REPOSITORY + "git update-index --split-index", ""),
        (REPOSITORY.replace("init -q", "init -q --object-format=sha256"), ""),
        ("", REPOSITORY),
    ],
    ids=["plain", "compressed", "split", "sha256", "new"],
)
def test_an_index_cannot_lead_git_out_of_the_work_tree(user, before, theirs):
    shell(user, before)
    forge = "sed -i 's,zz/out,../out,' .git/*index*; git ls-files | grep -qxF ../out"
    agent(user, f"{theirs}\nmkdir zz; echo x > zz/out; git add zz; {forge}")
    user.run("apply", status=0)
    assert "../out" not in shell(user, "git ls-files || true")


def test_an_index_does_not_undo_what_the_host_has_committed(user):
    shell(user, REPOSITORY)
    agent(user, "touch new; git add new")
    shell(user, f"echo 2 > a; {GIT} commit -qam two")
    user.run("apply", status=0)
    assert shell(user, "git status -s; git show :a") == "A  new\n2\n"


def test_a_decoy_repository_does_not_open_a_submodules_git_folder(user):
    shell(user, f"mkdir ../lib; (cd ../lib; {REPOSITORY}); {REPOSITORY}")
    shell(user, "git -c protocol.file.allow=always submodule -q add ../lib x/logs")
    files = [f".git/modules/x/logs/{f}" for f in ("objects/info/alternates", "sequencer/todo")]
    agent(user, write(*files, ".git/modules/x/HEAD", ".git/modules/x/objects/x"))
    assert held(user) == files


def test_a_git_folder_by_another_name_is_guarded_too(user):
    shell(user, f"{GIT} init -q --bare .bare")
    files = [".bare/objects/info/alternates", ".bare/rebase-merge/git-rebase-todo"]
    agent(user, write(*files, ".bare/refs/heads/topic"))
    assert held(user) == files


def test_the_longest_patterns_match_the_longest_names(user):
    shell(user, REPOSITORY)
    starts = [".git/objects/info/commit-graph", ".git/objects/pack/multi-pack-index"]
    files = [start + "x" * 239 for start in starts] + ["x" * 239 + ".sublime-project"]
    agent(user, write(*files, "x" * 255))
    assert held(user) == files
    assert shell(user, "cat " + "x" * 255) == "# x\n"


def test_two_runs_cannot_assemble_a_repository_among_the_refs(user):
    shell(user, REPOSITORY)
    agent(user, write(".git/logs/x/config", ".git/logs/x/hooks/post-checkout"))
    user.run("apply", status=0)
    agent(user, write(".git/logs/x/HEAD", ".git/logs/x/objects/x", ".git/logs/x/refs/x"))
    assert ".git/logs/x/HEAD" in held(user)


def test_all_that_the_hosts_git_settings_lead_to_is_held_back(user):
    user.write(user.home / ".gitconfig", "[core] hooksPath = mine ; a comment\n")
    shell(user, REPOSITORY + "touch tidy; git config include.path ../shared.cfg")
    user.write("shared.cfg", '[diff "x"]\ntextconv = tools/show --all\n')
    shell(user, "git config filter.x.clean 'sh tidy %f'; mkdir .claude")
    shell(user, "ln -s ../team.json .claude/settings.json")
    files = ["MINE/pre-push", "mine/pre-commit", "shared.cfg", "team.json", "tidy", "tools/show"]
    agent(user, write(*files, "sh", "tools/other"))
    assert held(user) == files


def test_a_seccomp_profile_is_a_part_of_the_policy(user):
    profile = user.write("my.profile", "include default\n")
    agent(user, "echo allow mount >> my.profile", "--set", f"sandbox.seccomp={profile}")
    assert held(user) == ["my.profile"]


def test_a_folder_named_worktrees_does_not_make_a_repository(user):
    shell(user, "mkdir -p ../code/worktrees/a; touch ../code/private")
    shell(user, "echo $PWD/.git > ../code/worktrees/a/gitdir")
    user.write(".git", "gitdir: ../code/worktrees/a\n")
    agent(user, "test ! -e ../code/private")


def test_it_can_be_run_again_after_git_status(user):
    shell(user, REPOSITORY)
    agent(user, f"echo 2 > a; {GIT} commit -qam two; git pack-refs --all")
    assert "heads/main  (or moved to packed-refs)" in user.run("diff", status=0).stdout
    shell(user, "agentrun apply; git status; agentrun apply")


def test_the_hooks_are_not_opened_to_other_users(user):
    shell(user, REPOSITORY)
    agent(user, "chmod 777 .git .git/hooks")
    assert held(user) == [".git", ".git/hooks"]


SUBMODULE = f"""mkdir ../lib; (cd ../lib; {REPOSITORY})
    git -c protocol.file.allow=always submodule -q add ../lib lib\n"""


@pytest.mark.parametrize(
    "layout,workspace,path",
    [
        ("mkdir web; git config core.hooksPath web/checks", "web", "checks/pre-commit"),
        (
            "git init -q deep/lib; ln -s ../../../../check deep/lib/.git/hooks/pre-commit",
            ".",
            "check",
        ),
        (SUBMODULE + "git -C lib config core.hooksPath checks", ".", "lib/checks/post-merge"),
        (
            "git config includeIf.onbranch:later.path ../conf/a; mkdir conf\n"
            "git config -f conf/a include.path b",
            ".",
            "conf/b",
        ),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                (SUBMODULE + "git config core.hooksPath lib/checks", "lib", "checks/pre-push"),
                (
                    "git worktree add -q ../w; git config extensions.worktreeConfig true\n"
                    "git -C ../w config --worktree core.hooksPath $PWD/checks",
                    ".",
                    "checks/pre-commit",
                ),
                ("mkdir h; ln -s ../lint h/pre-push; git config core.hooksPath h", ".", "lint"),
                ("git config core.hooksPath .", ".", "pre-commit"),
                ("touch dotfile; ln -s $PWD/dotfile ~/.gitconfig", ".", "dotfile"),
                ("mkdir rust; ln -s rust .cargo", ".", "rust/config.toml"),
            ]
        ),
    ],
)
def test_every_repository_that_could_run_a_file_is_read(user, layout, workspace, path):
    top = shell(user, f"{REPOSITORY}{layout}\npwd").strip()
    agent(user, write(path, "rust/ordinary"), cwd=f"{top}/{workspace}")
    assert paths(facts(user, "apply", cwd=f"{top}/{workspace}")["held"]) == [path]


def test_the_list_for_other_tools_holds_settings_and_no_source(user):
    settings = """.cargo/config.toml .claude/settings.json
        .claude/worktrees/fix/.claude/settings.json
        .claude/worktrees/fix/.envrc .config/mise/config.toml .qwen/settings.json
        .venv/lib/python3/site-packages/extra.pth Mise/Config.toml""".split()
    source = ".cargo/audit.toml .claude/worktrees/fix/main.c mise/main.rs model.pth"
    agent(user, write(*settings, source) + "mkdir sub; ln -s .. sub/.cargo")
    assert held(user) == [*settings, "sub/.cargo"]
    shell(user, f"ls {source}")
