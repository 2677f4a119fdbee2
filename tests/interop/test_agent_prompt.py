"""Real agents' displays in tmux, under a question from network.ask and agentrun's prompt."""

import json
import shlex

import pytest

from lab import clients
from lab.models import Provider, Say
from lab.tmux import Tmux

AGENTS = {
    "claude": ("claude-code", "CLAUDE_CODE_OAUTH_TOKEN", "api.anthropic.com"),
    "codex": ("codex-key", "OPENAI_API_KEY", "api.openai.com"),
}
DRAFT = "a half-typed request"


@pytest.mark.parametrize("name", AGENTS)
def test_the_display_and_the_draft_come_back(user, net, lab, name):
    policy, variable, host = AGENTS[name]
    net.https(host, Provider([Say("Hello.")]))
    net.http("new.test")
    program, flags = clients.agent(lab, name)
    flags += ["-p", policy, f"--set=network.ca={lab.ca.file}", "--set=network.ask=yes"]
    user.env[variable] = "made-up-key"
    trusted = {str(user.workspace): {"hasTrustDialogAccepted": True}}
    settings = json.dumps({"hasCompletedOnboarding": True, "projects": trusted})
    command = ["sh", "-c", 'echo "$1" > ~/.claude.json; exec "$0"', program, settings]

    with Tmux(user, lab, shlex.join(map(str, ["agentrun", *flags, "--", *command]))) as tmux:
        tmux.until(lambda screen: "/work" in screen and "───" in screen)
        tmux.keys(DRAFT)
        tmux.shows(DRAFT)
        job = user.spawn("exec", "last", "--", "curl", "-s", "new.test")
        assert DRAFT in tmux.shows("press Ctrl-] to allow or refuse")
        tmux.keys("C-]")
        assert "new.test:80" in tmux.shows("refuse it")
        tmux.keys("2")
        job.wait(status=0)
        tmux.keys("!")
        tmux.until(lambda screen: f"{DRAFT}!" in screen and "press Ctrl-]" not in screen)
