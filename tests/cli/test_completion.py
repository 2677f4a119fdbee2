"""Completion, as installed, in real shells."""

import re

import pytest

# What is typed before Tab, and what Tab adds.
CASES = [
    ("agentrun doct", "or"),
    ("agentrun --tim", "eout"),
    ("agentrun log --den", "ied"),
    ("agentrun policy lea", "rn"),
    ("agentrun policy show --mark", "down"),
    ("agentrun policy hash --mark", ""),
    ("agentrun -p offl", "ine"),
    ("agentrun start --allow x --policy=min", "e"),
    ("agentrun policy diff dev ./loc", "al.ini"),
    ("agentrun --set limits.wa", "ll="),
    ("agentrun compare --score ou", "tput"),
    ("agentrun replay --shell=fi", "rst"),
    ("agentrun replay --shell end", "ed-run"),
    ("agentrun log end", "ed-run"),
    ("agentrun exec end", ""),
    ("agentrun exec --timeout 1s liv", "e-run"),
    ("agentrun cp liv", "e-run:"),
    ("agentrun rm last {short}", "{rest}"),
    ("agentrun snapshot rm kep", "t"),
    ("agentrun --read fol", "der/"),
    ("agentrun -q -- sha256s", "um"),
]
# Ctrl-T prints the line and clears it.
SETUP = {
    "bash": r"""
        . /usr/share/bash-completion/bash_completion
        bind -x '"\C-t": printf "\n<<%s>>\n" "$READLINE_LINE"; READLINE_LINE='
    """,
    "zsh": r"""
        fpath=($XDG_DATA_DIRS/zsh/site-functions ${(M)fpath:#*/Completion(|/Base|/Unix|/Zsh)})
        autoload compinit && compinit -u -D
        show() { printf '\n<<%s>>\n' $BUFFER; BUFFER= }
        zle -N show && bindkey -e && bindkey '^T' show
    """,
}


def press_tab(user, shell, lines):
    startup = user.write(user.home / ".zshrc", SETUP[shell] + "\nPS1='ready '")
    flags = {"bash": ["--rcfile", startup], "zsh": ["--no-globalrcs"]}[shell]
    session = user.host_spawn(shell, *flags, "-i", tty=True)
    session.wait_for("ready ")
    session.send("".join(f"{line}\t\x14" for line in lines) + "exit\n")
    return re.findall(r"<<(.*)>>", session.wait().stdout)


def ask_fish(user, lines):
    script = "for line in $argv; echo (complete -C $line | string split -f1 \\t); end"
    answers = user.host("fish", "-c", script, *lines, status=0).stdout.splitlines()
    for line, answer in zip(lines, answers, strict=True):
        start, _, word = line.rpartition(" ")
        # fish also offers loose matches, which it takes only when there is no other.
        matches = [match for match in answer.split() if match.startswith(word)]
        yield f"{start} {' '.join(matches) or word}"


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_tab_completes_commands_flags_runs_and_policies(lab, user, shell):
    lab.need(shell)
    user.env["XDG_DATA_DIRS"] = lab.prefix / "share"
    user.write(user.home / ".config/agentrun/policies/mine.ini", "")
    for path in ("local.ini", "folder/file", "folio"):
        user.write(path, "")
    run = user.run("--name", "ended-run", "--", "true", status=0).run_dir.name
    user.run("start", "--name", "live-run", status=0)
    user.run("snapshot", "create", "kept", "folder", status=0)

    cases = [[text.format(short=run[:9], rest=run[9:]) for text in case] for case in CASES]
    lines = [line for line, _ in cases]
    found = ask_fish(user, lines) if shell == "fish" else press_tab(user, shell, lines)
    assert [line.strip() for line in found] == [line + added for line, added in cases]
