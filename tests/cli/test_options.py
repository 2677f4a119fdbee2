"""What the one parser gives every command."""

import json

import pytest


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("log -x", "unknown option -x; see agentrun log --help"),
        ("log --json=yes", "unknown option --json=yes"),
        ("log a b", "'b' is one argument too many"),
        ("log -- --json b", "'b' is one argument too many"),
        ("export last", "export takes a run, and the file to write"),
        ("run --tie 1 -- true", "run takes no --tie, which is for: start"),
        ("exec last", "exec takes a run, then -- and a command"),
        ("replay --shell last other", "--shell=last is written with its ="),
        ("policy", "policy needs a command: check, show,"),
        ("policy shwo dev", 'did you mean "show"?'),
        ("policy learn --allow a.test", "policy learn takes no --allow"),
        ("image --ref a ls", "image ls takes no --ref"),
        ("snapshot create a", "snapshot create takes NAME DIR"),
        ("--launch-replay 1", "not for use by hand"),
    ],
)
def test_a_mistake_is_named(user, words, message):
    done = user.run(*words.split(), status=125)
    assert message in done.stderr and done.stdout == ""
    assert list(user.state.iterdir()) == []


def test_options_may_be_shortened_and_stand_anywhere(user):
    for words in ("--js ls", "ls --json", "--json -- ls"):
        assert json.loads(user.run("snapshot", *words.split(), status=0).stdout) == []
