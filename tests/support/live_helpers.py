"""For tests of files.live."""

import subprocess

from changes_helpers import facts, shell

LIVE = ("--set", "files.live=yes")
IDENTITY = "[user]\nname = me\nemail = me@lab.test\n[init]\ndefaultBranch = main\n"


def repository(user, before_commit=""):
    user.write(user.home / ".gitconfig", IDENTITY)
    shell(user, f"git init -q; echo 1 >a\n{before_commit}\ngit add -A; git commit -qm one")


def live(user, script, *flags, status=0):
    return user.run(*LIVE, *flags, sh=f"set -e; {script}", status=status)


def notes(user, action):
    listed = facts(user, "diff")["guard"]
    return {note["path"]: note.get("kept") for note in listed if note["action"] == action}


class Session:
    """A live run whose agent is a shell that takes one line at a time."""

    def __init__(self, user, *flags):
        loop = 'n=0; while read -r l; do n=$((n+1)); (eval "$l") </dev/null; echo "<$n:$?>"; done'
        self.process = user.spawn(*LIVE, *flags, sh=loop, stdin=subprocess.PIPE)
        self.count = 0
        assert self.succeeds("true")

    def succeeds(self, line):
        self.count += 1
        self.process.send(line + "\n")
        self.process.wait_for(f"<{self.count}:")
        return f"<{self.count}:0>" in self.process.stdout

    def guard(self, lab):
        ours = self.process.descendants()
        running = lab.processes().items()
        return min(p for p, argv in running if p in ours and "agentrun-live" in str(argv[:1]))

    def end(self):
        self.process.close_stdin()
        self.process.wait(status=0)
        return self.process
