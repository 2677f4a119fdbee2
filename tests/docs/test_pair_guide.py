"""The guide to `pair`, with a script in the agent's place. tests/interop has the real agents."""

import socket
from subprocess import PIPE

import manual

CLAUDE = """#!/bin/sh
case "$*" in
"auth login") echo '{"claudeAiOauth": {"accessToken": "made-up", "refreshToken": "made-up",
    "expiresAt": 99999999999999}}' >"$CLAUDE_CONFIG_DIR/.credentials.json" ;;
--continue) cat ~/talk .env; echo mended >note ;;
*) echo "as I said" >~/talk; echo ready; read -r line || true ;;
esac
"""


def block(words, page="pair"):
    return manual.find(page, words).text


def test_the_guide(user, lab):
    user.write(user.home / ".local/bin/claude", CLAUDE, mode=0o755)
    note = user.write(user.home / "app/note", "broken\n")
    user.write(user.home / "app/.env", "made-up-secret\n")
    tools = user.write(user.home / "tools/python3", "", mode=0o755).parent
    user.env["ANTHROPIC_API_KEY"] = "made-up-key"

    def run(text, **options):
        return user.host("sh", "-ec", text, cwd=note.parent, status=0, **options)

    command, *shown = block("$ agentrun pair").splitlines()
    only_python = f"PATH={lab.agentrun.parent}:{tools}"
    assert run(f"{only_python} {command[2:]}").stderr.splitlines()[: len(shown)] == shown

    assert "signed in" in run(block("agentrun login")).stderr
    session = user.spawn("pair", "claude", cwd=note.parent, stdin=PIPE)
    session.wait_for("ready")
    run(block("agentrun status"))
    socket.create_connection(("localhost", 3000)).close()
    assert "docs.example.com" in next(user.state.glob("projects/*/allow.ini")).read_text()
    session.close_stdin()
    session.wait(status=0)

    user.write(user.home / ".config/agentrun/pair.ini", block("extends = pair"))
    r = run(block("--continue"))
    assert "as I said" in r.stdout and "+mended" in r.stdout and "made-up-secret" not in r.stdout
    assert note.read_text() == "broken\n" and "docs.python.org" in r.stderr


def test_an_agent_of_your_own(user):
    user.write(user.home / ".config/agentrun/agents/mine.ini", block("[agent]", "agents"))
    user.write(user.home / ".my-agent/prompts/first", "Be brief.\n")
    user.write(user.home / ".my-agent/config.toml", "account = 1\nmodel = 'm'\n")
    script = "#!/bin/sh\ncd ~/.my-agent; cat prompts/first config.toml\n"
    user.write(user.home / ".local/bin/my-agent", script, mode=0o755)
    assert user.run("pair", "mine", status=0).stdout == 'Be brief.\n"model" = "m"\n'
