"""`pair`, with a shell script in each agent's place. tests/interop has the real ones."""

import json
import os
import re
import shlex

import pytest
import tomllib

from lab.models import Provider

KEY = "made-up-key-0123456789"
SCRIPT = '#!/bin/sh\nfor last; do :; done\nexec sh -c "$last" "$@"\n'
ASK = """curl -s https://api.anthropic.com/v1/messages \
    -d '{"model": "m", "max_tokens": 1, "messages": []}'"""


@pytest.fixture
def pair(user, lab):
    for name in "claude", "codex", "gemini", "opencode", "aider":
        user.write(user.home / ".local/bin" / name, SCRIPT, mode=0o755)
    user.env |= {f"{vendor}_API_KEY": KEY for vendor in ("ANTHROPIC", "OPENAI", "GEMINI")}
    user.env["PATH"] = f"{lab.agentrun.parent}:/usr/bin:/bin"

    def pair(agent, script, *flags, status=0, **options):
        return user.run("pair", *flags, agent, script, status=status, **options)

    return pair


@pytest.mark.root
def test_it_edits_live_reaches_the_model_and_holds_no_key(user, net, lab, pair):
    server = net.https("api.anthropic.com", Provider())
    r = pair("claude", f"echo new >file; env; {ASK}", env={"SSL_CERT_FILE": str(lab.ca.file)})
    assert (user.workspace / "file").read_text() == "new\n"
    assert "Hello there." in r.stdout and KEY not in r.stdout
    assert server.requests[0].headers["x-api-key"] == KEY
    for words in (
        "(live, but not its hooks and tool settings), a HOME for this project",
        "model     api.anthropic.com; ANTHROPIC_API_KEY stays outside",
        "reaches   other hosts if you say so",
        "agentrun undo",
    ):
        assert words in r.stderr
    assert "wall = none" in (r.run_dir / "policy.ini").read_text()


def test_options_are_those_of_run_and_come_last(user, pair):
    flags = ["--name", "day", "--timeout", "9h", "--env", "A=b", "--set", "files.live=no"]
    r = pair("claude", "echo $A; touch file", *flags, "--allow", "docs.test")
    assert r.stdout == "b\n" and not (user.workspace / "file").exists()
    assert "a private copy" in r.stderr and "reaches   docs.test; other" in r.stderr
    assert "wall = 9h" in (r.run_dir / "policy.ini").read_text()
    assert "file" in user.run("diff", "day", status=0).stdout
    assert pair("claude", "true", "-q").stderr == ""


def test_it_is_an_ordinary_policy_which_the_user_can_extend(user, pair):
    own = "[policy]\nextends = pair\n[network]\nallow = docs.test\n"
    user.write(user.home / ".config/agentrun/pair.ini", own)
    policy = user.policy(pair("claude", "true", "--show-policy").stdout)
    assert user.runs() == []
    user.run("policy", "test", policy, "docs.test", status=0)


def test_each_project_and_agent_has_a_home_that_lasts(user, pair):
    other = user.write(user.home / "other/file", "").parent
    pair("claude", "echo kept >~/note")
    assert pair("claude", "cat ~/note").stdout == "kept\n"
    pair("codex", "cat ~/note", status=1)
    assert pair("claude", "cat ~/note ~/.local/share/agentrun/*/*/*/*/note", cwd=other, status=1)
    assert list(user.workspace.iterdir()) == [] and not (user.home / "note").exists()


def test_no_symlink_in_that_home_is_followed(user, pair):
    target = user.write(user.home / "precious/git/config", "mine")
    user.write(user.home / ".claude/settings.json", '{"model": "opus"}')
    plant = f"rm -r ~/.config; ln -s {target.parents[1]} ~/.config; ln -sf {target} "
    pair("claude", plant + "~/.claude/settings.json")
    assert "opus" in pair("claude", "cat ~/.claude/settings.json").stdout
    assert target.read_text() == "mine"


def test_what_an_agent_leaves_in_that_home_does_not_stop_the_next_start(user, pair):
    user.write(user.home / ".cache/pip/kept", "")
    plant = "mv ~/.cache ~/old; ln -s /tmp ~/.cache; cd ~/.config/git; rm config; mkdir -p config/x"
    pair("claude", f"{plant}; chmod 0 config ~/.config/git ~/.config ~")
    pair("claude", "test -f ~/.config/git/config -a -f ~/.cache/pip/kept")


def test_from_a_subfolder_it_commits_as_the_user(user, pair):
    user.write(user.home / ".gitconfig", "[user]\nname = A\nemail = a@a.test\n[alias]\nx = y\n")
    user.host("git", "init", "-q", status=0)
    here = user.write("src/a", "").parent
    r = pair("claude", "pwd; git add a; git commit -qm Add; git config alias.x; true", cwd=here)
    assert r.stdout == f"{here}\n"
    assert user.host("git", "log", "--format=%ae %s").stdout == "a@a.test Add\n"


def test_instructions_and_skills_come_in_read_only(user, pair):
    user.write(user.home / ".claude/CLAUDE.md", "Be brief.\n")
    user.write(user.home / ".claude/.credentials.json", KEY)
    user.write(user.home / "dotfiles/review/SKILL.md", "Review.\n")
    user.write(user.home / "dotfiles/private", KEY)
    (user.home / ".claude/skills").mkdir()
    (user.home / ".claude/skills/review").symlink_to("../../dotfiles/review")
    script = f"""cd ~/.claude; cat CLAUDE.md skills/review/SKILL.md; grep -r {KEY} ~
        echo x >>CLAUDE.md || echo x >skills/new || echo x >skills/review/new"""
    assert pair("claude", script, status=2).stdout == "Be brief.\nReview.\n"
    (user.home / ".claude/CLAUDE.md").unlink()
    pair("claude", "test -e ~/.claude/CLAUDE.md", status=1)


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def test_symlinks_into_dotfiles_and_into_the_project_come_in(user, pair):
    claude, dotfiles = user.home / ".claude", user.home / "dotfiles"
    link(claude / "CLAUDE.md", user.write("docs/rules.md", "1\n"))
    link(claude / "commands", user.write("commands/a.md", "2\n").parent)
    link(user.home / "app", user.write("skill/SKILL.md", "3\n").parents[1])
    link(claude / "skills/own", "../../app/skill")
    link(claude / "skills/stowed/run.sh", "../../../dotfiles/skills/stowed/run.sh")
    user.write(dotfiles / "skills/stowed/run.sh", "4\n")
    link(claude / "skills/linked", dotfiles / "linked")
    link(dotfiles / "linked/SKILL.md", "../texts/five.md")
    user.write(dotfiles / "texts/five.md", "5\n")
    link(dotfiles / "linked/sly", user.write(user.home / ".ssh/id_key", KEY))
    files = "CLAUDE.md commands/a.md skills/own/SKILL.md skills/stowed/* skills/linked/*"
    for _ in range(2):
        assert pair("claude", f"cd ~/.claude; cat {files}", status=1).stdout == "1\n2\n3\n4\n5\n"

    # The agent can change the project's symlinks, so none of them leads out of it.
    pair("claude", f"ln -sf {user.home}/.ssh/id_key docs/rules.md")
    assert KEY not in pair("claude", "cat ~/.claude/CLAUDE.md", status=1).stdout


@pytest.mark.parametrize(("agent", "skills"), [("claude", ".claude"), ("codex", ".codex")])
def test_a_skill_named_after_a_program_does_not_bring_in_its_token(user, pair, agent, skills):
    skill = user.home / skills / "skills/opencode"
    link(skill / "auth.json", user.write(user.home / ".local/share/opencode/auth.json", KEY))
    link(skill / "run.sh", user.write(user.home / "dotfiles/skills/opencode/run.sh", "mine\n"))
    assert pair(agent, f"cat {skill}/*", status=1).stdout == "mine\n"


@pytest.mark.parametrize(
    ("agent", "file"),
    [("codex", ".codex/rules/default.rules"), ("gemini", ".gemini/policies/auto-saved.toml")],
)
def test_the_agent_saves_its_own_permissions_beside_the_users(user, pair, agent, file):
    mine = user.write(user.home / file, "mine\n")
    pair(agent, f"echo its >>~/{file}")
    assert pair(agent, f"cat {mine.parent}/*").stdout == "its\nmine\n"
    assert mine.read_text() == "mine\n"


def test_claudes_project_settings_move_only_if_it_has_the_option(user, pair):
    user.write(".claude/settings.json", '{"permissions": {"deny": ["A"]}}')
    user.write(".claude/settings.local.json", '{"permissions": {"deny": ["B"]}}')
    user.write(".claude/commands/a.md", "")
    user.host("git", "init", "-q", status=0)
    assert "root" not in pair("claude", "echo $0").stdout
    user.write(user.home / ".local/bin/claude", SCRIPT + "# --project-config-root", mode=0o755)
    pair("claude", 'cd "${0#*=}/.claude"; echo its >settings.local.json')
    script = 'cd "${0#*=}/.claude"; cat commands/a.md settings.json; grep -q its *.local.json'
    r = pair("claude", script, cwd=user.write("src/a", "").parent)
    assert json.loads(r.stdout) == {"permissions": {"deny": ["A", "B"]}}
    trusted = json.loads(pair("claude", "cat ~/.claude.json").stdout)["projects"]
    assert set(trusted) == {str(user.workspace), f"{user.home}/.project-settings"}


def test_opencode_gets_the_one_file_that_it_would_write_among_its_settings(user, pair):
    pair("opencode", "true")
    assert list(user.workspace.iterdir()) == []
    folder = user.write(".opencode/commands/a.md", "").parents[1]
    assert "node_modules\n" in pair("opencode", "cat .opencode/.gitignore").stdout
    user.write(folder / ".gitignore", "mine")
    assert pair("opencode", "cat .opencode/.gitignore").stdout == "mine"


SERVER = {
    "command": "db-mcp",
    "args": ["--port", "5432", "--password", "hush1", "--api-key=hush2", "pg://u:hush3@db.test/x"],
    "env": {"DB_PW": "hush4", "DATA": "/srv/data"},
    "headers": {"Authorization": "Bearer hush5"},
    "url": "https://mcp.test/s/hush6a8Kq3Zp0Xw7Lm2Rv9/mcp?token=hush7&x=1",
    "oauth": {"clientSecret": "hush8"},
    "before": "curl -H 'Authorization: Bearer hush9' --model claude-sonnet-4-5-20250929",
}


def test_mcp_settings_come_in_without_their_credentials(user, pair):
    projects = {str(user.workspace): {"mcpServers": {"here": {}}}, "/b": {"mcpServers": {"b": {}}}}
    settings = {"primaryApiKey": "hush", "mcpServers": {"db": SERVER}, "projects": projects}
    user.write(user.home / ".claude.json", json.dumps(settings))
    r = pair("claude", 'cat "${0#*=}"')
    servers = json.loads(r.stdout)["mcpServers"]
    assert "hush" not in r.stdout + r.stderr and list(servers) == ["db", "here"]
    assert servers["db"]["args"][:2] == ["--port", "5432"]
    assert servers["db"]["env"] == {"DATA": "/srv/data"}
    assert servers["db"]["before"].endswith("' --model claude-sonnet-4-5-20250929")
    assert "as possible credentials: args, DB_PW" in r.stderr


CODEX = """# Mine
model = 'gpt-x'  # the best
sandbox_mode = "read-only"
instructions = \"""
Caf\\u00e9 \\
   "first".\"""
limits = [1_000, 0x10, 1.5, [true], {a.b = 2},]
[mcp_servers."my db"]
command = "db-mcp"
[mcp_servers."my db".env]
TOKEN = "hush"
[[skills.config]]
path = '/a'
[[skills.config]]
path = '/b'
"""


@pytest.mark.parametrize(
    "saved", [CODEX.encode(), b"\xef\xbb\xbf" + CODEX.replace("\n", "\r\n").encode()]
)
def test_toml_settings_keep_their_meaning_under_the_policys(user, pair, saved):
    user.write(user.home / "moved/config.toml", saved)
    r = pair("codex", "cat /etc/codex/config.toml", env={"CODEX_HOME": str(user.home / "moved")})
    inside, wanted = tomllib.loads(r.stdout), tomllib.loads(CODEX)
    wanted["mcp_servers"]["my db"]["env"] = {}
    assert inside == inside | wanted | {"sandbox_mode": "danger-full-access"}
    assert inside["model_provider"] == "agentrun"


def test_json_with_comments_and_yaml(user, pair):
    text = '{ // mine\n"model": "a//b", /* x */ "provider": {"p": {"apiKey": "hush",},},}'
    user.write(user.home / ".config/opencode/opencode.jsonc", text)
    user.write(user.home / ".aider.conf.yml", "model: m\napi-key:\n  - x=hush\n")
    r = pair("opencode", "cat $OPENCODE_CONFIG")
    assert json.loads(r.stdout)["model"] == "a//b" and "hush" not in r.stdout
    assert json.loads(pair("aider", "cat ~/.aider.conf.yml").stdout) == {"model": "m"}


def test_it_finds_an_agent_and_its_interpreter_wherever_they_are(user, pair):
    (user.home / ".local/bin/gemini").unlink()
    node = user.write(user.tmp / "node-22/bin/my-node", '#!/bin/sh\nexec sh "$@"\n', mode=0o755)
    user.write(user.tmp / "node-22/etc/npmrc", KEY)
    (user.tmp / "current").symlink_to("node-22")
    modules = user.home / "js/lib/node_modules"
    user.write(modules / "other/data", "found\n")
    text = f"#!/usr/bin/env -S my-node\ncat {modules}/other/data; cat {node.parent}/../etc/npmrc\n"
    (user.home / "js/bin").mkdir()
    (user.home / "js/bin/gemini").symlink_to(user.write(modules / "g/cli.js", text, mode=0o755))
    path = f"{user.home}/js/bin:{user.tmp}/current/bin:{user.env['PATH']}"
    assert pair("gemini", "", env={"PATH": path}, status=1).stdout == "found\n"


def test_a_version_manager_is_asked_what_its_shim_stands_for(user, pair):
    real = user.write(user.home / "versions/1/bin/codex", "#!/bin/sh\necho real\n", mode=0o755)
    shim = user.write(user.home / "mise/shims/codex", "#!/bin/sh\nexit 1\n", mode=0o755)
    user.write(shim.parent / "mise", f"#!/bin/sh\necho {real}\n", mode=0o755)
    user.write("bin/mise", "#!/bin/sh\ntouch ~/ran\n", mode=0o755)
    path = f"{user.workspace}/bin:{shim.parent}:{user.env['PATH']}"
    assert pair("codex", "", env={"PATH": path}).stdout == "real\n"
    assert not (user.home / "ran").exists()


def test_settings_that_are_hidden_or_behind_a_link_in_the_workspace_stay_out(user, pair):
    private = user.write(user.home / "private.yml", "model: private\n")
    linked = user.write("aider.yml", "model: shared\n")
    (user.home / ".aider.conf.yml").symlink_to(linked)
    pair("aider", "cat ~/.aider.conf.yml", "--set=files.hide=~/.aider.conf.yml", status=1)
    assert "shared" in pair("aider", "cat ~/.aider.conf.yml").stdout
    linked.unlink()
    linked.symlink_to(private)
    assert "private" not in pair("aider", "cat ~/.aider.conf.yml").stdout


def test_a_link_in_the_workspace_brings_nothing_in(user, pair):
    private = user.write(user.home / "private/bin/tool", "#!/bin/sh\necho seen\n", mode=0o755)
    assert user.run("pair", "--", private, status=0).stdout == "seen\n"
    (user.workspace / "tool").symlink_to(private)
    user.run("pair", "--", user.workspace / "tool", status=127)


def test_mistakes_name_their_fix(user, pair):
    def refusal(agent, **options):
        return pair(agent, "true", status=125, **options).stderr

    assert "aider, claude, codex, gemini, opencode. For another program: " in refusal("vim")
    assert "run agentrun login claude, or" in refusal("claude", env={"ANTHROPIC_API_KEY": None})
    assert "start in a project's folder" in refusal("claude", cwd=user.home)
    user.write(user.home / ".codex/config.toml", "a = 1\nb = hush\n")
    assert refusal("codex").endswith("config.toml:2: this is not valid TOML\n")
    os.unlink(user.home / ".local/bin/aider")
    assert "install aider, or put its folder on PATH" in refusal("aider")
    assert user.runs() == []


def test_the_advice_for_a_refused_route_keeps_inference(user, net, lab, pair):
    server = net.https("api.anthropic.com", Provider())
    user.env["SSL_CERT_FILE"] = str(lab.ca.file)
    script = f"curl -s https://api.anthropic.com/api/web/domain_info; {ASK}"
    advice = re.search(r"add (--set '.*')", pair("claude", script).stderr)[1]
    r = pair("claude", script, *shlex.split(advice))
    assert "Hello there." in r.stdout and r.result["denials"] == 0
    assert server.requests[-2].path == "/api/web/domain_info"
