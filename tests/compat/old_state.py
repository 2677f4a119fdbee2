"""Has a release store one of everything, for test_stored.py to open.

As a program, it packs what the release stored into a fixture:

    python=$(scripts/venv test)/bin/python
    PYTHONPATH=tests $python tests/lab $python tests/compat/old_state.py \
        "$(scripts/release-tree RELEASE)" tests/fixtures/state-vN.tar.zst
"""

import json
import signal
import subprocess
import sys
from pathlib import Path

import releases
from lab import enter, images, wait_until
from lab.models import Provider, Say
from lab.session import Lab, Scene

BEFORE = """
    mkdir -p dir/deep; echo old > edit; echo old > gone; echo old > dir/deep/file
    echo same > same; echo true > tool; ln -s same link
"""
WORK = r"""
    echo new > edit; rm gone; chmod +x tool; ln -sf edit link; echo held > .envrc
    rm -r dir; mkdir dir; printf '\0\1' > dir/binary; echo odd > "$(printf 'caf\303\251 \377')"
"""
RECORDED = """
    cat - note /cache/item; echo "$COLOUR" >&2
    curl -s https://web.test/a | tee fetched; curl -s refused.test
    curl -s model.test/v1/chat/completions -d '{"model":"m","messages":[]}' | grep -o Fine.
    exit 3
"""
RECORDED_OUTPUT = "piped\nfrozen\ncached\nhello from web.test\nFine.\n"

# The image borrows the host's /usr, which keeps the fixture small.
IN_IMAGE = ["--set", "sandbox.root=image:small", "--read", "/usr"]

RUNS_WITH_CHANGES = "overlay copy applied continued crashed recorded on-snapshot in-image".split()
SIGNED_RUNS = [name for name in RUNS_WITH_CHANGES if name != "crashed"] + ["cached", "phases"]

# The release's answers to these are kept beside what it stored.
QUESTIONS = [
    *(f"diff {run} {form}" for run in RUNS_WITH_CHANGES for form in ("--json", "--patch")),
    *(f"{command} {run} --json" for run in SIGNED_RUNS for command in ("log", "verify", "wait")),
    *("log crashed --json", "snapshot ls --json", "image ls --json", "keys --json", "keys --jwks"),
    "verify --public-key",
]


class Release:
    """A user who has only the release on their PATH."""

    def __init__(self, lab, user, prefix):
        self.lab, self.user = lab, user
        self.env = {"PATH": f"{user.tmp}/bin:{prefix}/bin:/usr/bin:/bin"}

    def __call__(self, *args, status=0, env=None, **options):
        env = self.env | (env or {})
        return self.user.host("agentrun", *args, status=status, env=env, **options)

    def agent(self, name, script, *flags, **options):
        return self("--name", name, *flags, "--", "sh", "-c", script, **options)

    def crash(self, name, script, *flags, cwd):
        argv = ["agentrun", "--name", name, *flags, "--"]
        script += "\necho ready; sleep 60"
        run = self.user.host_spawn(*argv, sh=script, env=self.env, cwd=cwd)
        run.wait_for("ready")
        inside = run.descendants()
        run.signal(signal.SIGKILL)
        run.wait()
        wait_until(lambda: not any(map(self.lab.processes().get, inside)))

    def project(self, name):
        self.user.host(sh=f"set -e; mkdir {name}; cd {name}\n{BEFORE}", status=0)
        return name


def store_changes(old):
    for mode in "overlay", "copy":
        old.agent(mode, WORK, "--set", f"files.mode={mode}", cwd=old.project(mode))

    old.agent("applied", "echo new > edit", cwd=old.project("applied"))
    old("apply", "applied")

    old.agent("first", "echo agent > edit", cwd=old.project("continued"))
    old.user.write("continued/edit", "host\n")
    old.agent("continued", "echo more > added", "--from", "first", cwd="continued")
    old("rm", "first")


def store_crashes(old):
    """Such a run has no list of changes yet, so only here are baselines and conflicts read."""
    old.crash("crashed", WORK, "--set", "files.mode=copy", cwd=old.project("crashed"))
    old.crash("crashed-later", "echo last > added", "--from", "continued", cwd="continued")


def store_phases(old):
    old("start", "--name", "phases", "--allow", "web.test", cwd=old.project("phases"))
    old("exec", "phases", "--", "sh", "-c", "exit 7", status=7)
    old("policy", "set", "phases", "offline", cwd="phases")
    old("stop", "phases")


def store_a_recording(old, net):
    servers = net.https("web.test"), net.http("model.test", Provider(lambda _: Say("Fine.")))
    old.user.write("recorded/note", "frozen\n")
    cache = old.user.write("cache/item", "cached\n").parent
    policy = old.user.policy("[service m]\nhost = model.test\nkind = openai")
    flags = ["--record", "-p", policy, "--allow", "web.test", "--env", "COLOUR=red"]
    flags += ["--set", f"network.ca={old.lab.ca.file}", "--cache", f"{cache} -> /cache"]
    run = old.agent("recorded", RECORDED, *flags, cwd="recorded", input="piped\n", status=3)
    assert run.stdout == RECORDED_OUTPUT and [len(s.requests) for s in servers] == [1, 1]
    old("export", "recorded", old.user.home / "run.bundle")
    old.user.write("recorded/note", "edited since\n")


def store_snapshots(old):
    old("snapshot", "create", "base", old.project("base"))
    old.agent("on-snapshot", WORK, "--set", "files.workspace=snapshot:base")
    flags = ["--cache", "snapshot:base -> /cache", "--keep-caches"]
    old.agent("cached", f"cd /cache\n{WORK}", *flags, cwd="base")


def store_an_image(old):
    links = [images.symlink(name, f"usr/{name}") for name in ("bin", "lib", "lib64")]
    lower = images.layer(images.entry("usr/"), *links, images.entry("app/gone", "old\n"))
    upper = images.layer(images.entry("app/.wh.gone"), images.entry("app/note", "in the image\n"))
    settings = {"Env": ["GREETING=hello"], "WorkingDir": "/app", "Cmd": ["true"]}
    layout = images.oci_layout(old.user.tmp / "oci", [lower, upper], **settings)
    old("image", "import", "small", layout)
    old.agent("in-image", "echo new > note", *IN_IMAGE, "--set", "files.workspace=image:/app")


def slurm_job(number):
    return {"SLURMD_NODENAME": "node", "SLURM_ARRAY_JOB_ID": 1, "SLURM_ARRAY_TASK_ID": number}


def store_a_slurm_folder(old):
    """Two tasks are submitted to stand-ins for Slurm's commands, and only the first is run."""
    user = old.user
    user.write(user.tmp / "bin/scontrol", "#!/bin/sh\necho MaxArraySize = 9\n", mode=0o755)
    user.write(user.tmp / "bin/sbatch", "#!/bin/sh\necho 1\n", mode=0o755)
    user.write("slurm/tasks", "echo first $COLOUR\necho second $COLOUR\n")
    submit = ["submit", "tasks", "out", "--scratch", user.tmp, "--", "--env", "COLOUR=red"]
    for words in submit, ["work", "out"]:
        user.host("agentrun-slurm", *words, cwd="slurm", env=old.env | slurm_job(0), status=0)


def store(lab, user, net, prefix):
    old = Release(lab, user, prefix)
    store_changes(old)
    # The runs above are signed with a key that is now retired.
    token = old("keys", "sign", input='{"sub": "before"}').stdout
    old("keys", "rotate", "record")
    old("keys", "rotate")
    store_crashes(old)
    store_phases(old)
    store_a_recording(old, net)
    store_snapshots(old)
    store_an_image(old)
    store_a_slurm_folder(old)
    answers = {words: old(*words.split(), status=None) for words in QUESTIONS}
    kept = {words: [done.returncode, done.stdout] for words, done in answers.items()}
    user.write(user.home / "answers.json", json.dumps(kept))
    user.write(user.home / "token", token)


def main(tree, fixture):
    lab = Lab()
    scene = Scene(lab)
    user = scene.account(enter.USER)
    store(lab, user, scene.net, releases.install(lab, Path(tree)))
    tar = ["tar", "-I", "zstd -19", "--xattrs", "--xattrs-include=user.*", "--sort=name"]
    subprocess.run([*tar, "-cf", fixture, "-C", user.dir, "home", "state", "work"], check=True)
    scene.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
