"""The real agents, installed as a user has them."""

import functools

from lab import clients, kernel

KEY = "made-up-key-0123456789"
PLACES = {
    "claude": ("agents", "@anthropic-ai/claude-code-linux-*/claude"),
    "codex": ("agents", "@openai/codex/bin/codex.js"),
    "gemini": ("pair-agents", "@google/gemini-cli/bundle/gemini.js"),
    "opencode": ("pair-agents", "opencode-linux-*/bin/opencode"),
}


@functools.cache
def from_npm(lab, name):
    tree = lab.top / f"{name}-by-npm/lib/node_modules"
    tree.mkdir(parents=True)
    kernel.bind(clients.installed(lab, "npm-tree", PLACES[name][0]), tree, read_only=True)
    return min(tree.glob(PLACES[name][1]), key=lambda path: len(str(path)))


@functools.cache
def from_pip(lab, name):
    """Its first line names the place where it was installed, which the lab's user cannot reach."""
    venv = clients.installed(lab, "venv", name)
    program = lab.top / name / "bin" / name
    text = program.read_text().partition("\n")[2]
    moved = lab.top / f"{name}.py"
    moved.write_text(f"#!{venv}/bin/python\n{text}")
    moved.chmod(0o755)
    kernel.bind(moved, program, read_only=True)
    return program


def install(user, lab, name):
    """Puts the agent on PATH by a symlink, as its package manager does."""
    program = from_npm(lab, name) if name in PLACES else from_pip(lab, name)
    folder = user.home / "programs"
    folder.mkdir(exist_ok=True)
    (folder / name).symlink_to(program)
    user.env["PATH"] = f"{folder}:{user.env['PATH']}"
    user.env["SSL_CERT_FILE"] = str(lab.ca.file)
