"""Third-party programs that make targets fetch, where a sandbox can be shown them."""

import functools
import shutil
import subprocess

from . import images, kernel


@functools.cache
def installed(lab, script, *args):
    """What `scripts/SCRIPT ARGS` made, read-only, at a path that every user can reach."""
    made = subprocess.run([lab.source / "scripts" / script, *args], capture_output=True, text=True)
    assert made.returncode == 0, f"run this suite through its make target first: {made.stderr}"
    path = lab.top / args[-1]
    path.mkdir()
    kernel.bind(made.stdout.strip(), path, read_only=True)
    return path


def unpacked(lab, name):
    """The Debian packages of scripts/packages/NAME.txt, without their dependencies."""
    return installed(lab, "unpack-packages", "--alone", images.ARCHITECTURE, name)


def docker(lab, user):
    """Docker's client, on the user's PATH: this machine's, or else Debian 13's."""
    if not shutil.which("docker", path=user.env["PATH"]):
        args = ("--alone", "--suite", "trixie", images.ARCHITECTURE, "docker-cli")
        user.env["PATH"] += f":{installed(lab, 'unpack-packages', *args)}/usr/bin"
    return shutil.which("docker", path=user.env["PATH"])


def agent(lab, name):
    """The program `claude` or `codex`, and the flags that bring it into a sandbox."""
    tree = installed(lab, "npm-tree", "agents")
    places = {
        "claude": "@anthropic-ai/claude-code-linux-*/claude",
        "codex": "@openai/codex-linux-*/vendor/*/bin/codex",
    }
    return min(tree.glob(places[name]), key=lambda path: len(str(path))), ["--read", tree]
