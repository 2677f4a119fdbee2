"""Dockerfiles of many shapes give the same tree and settings as under buildah."""

import gzip
import hashlib
import json
import lzma
import os
import stat
import textwrap
from pathlib import Path

import pytest

from lab import images, setups
from lab.images import entry, hard_link, layer, symlink

pytestmark = pytest.mark.interop

# Debian 12's buildah is older than heredocs, so each of these is given to it in plain words.
PLAIN = "# buildah:"

SHAPES = {
    "scratch": "FROM scratch\nCOPY . /",
    "files and folders": """
        FROM base
        COPY a.txt /renamed
        COPY a.txt b.txt /two/
        COPY a.txt /etc
        COPY src /deep/er/src
        COPY src/ /usr/share/
        COPY ["with space.txt", "/with space/"]
        COPY ./src/../a.txt /dots/./x/../y
        """,
    "wildcards": """
        FROM base
        COPY *.txt /txt/
        COPY src/*/*.p? /py/
        COPY [^a].tx[!s-u] [!a].txt /set/
        COPY sr* /contents/
        """,
    "symlinks": """
        FROM base
        COPY a.txt /share/through/
        COPY link /followed
        COPY links /links
        WORKDIR /share/work
        RUN pwd -P >here
        """,
    "owners and modes": """
        FROM base
        COPY --chown=app:app a.txt /o/named
        COPY --chown=12:34 src /o/tree
        COPY --chown=56 b.txt /o/number
        COPY --chown=app:staff --chmod=640 a.txt /o/both
        COPY --chmod=4755 run.sh /o/setuid
        """,
    "archives": """
        FROM base
        ADD pack.tar /plain/
        ADD pack.tar.gz /gz
        ADD pack.tar.xz a.txt /mixed/
        ADD text.gz /not-tar/
        COPY pack.tar.gz /copied/
        """,
    "dockerignore": (
        "FROM base\nCOPY . /app",
        "**/*.pyc\n# c\n*.tar*\nsrc/lib\n!src/lib/keep.py\n/l?nks",
    ),
    "dockerignore all but": ("FROM base\nCOPY . /app", "*\n!src\n!a.txt\nsrc/**/*.pyc\n"),
    "variables": r"""
        FROM base
        ENV A=1 B="two words" C=three\ words D='$A'
        ENV OLD the rest, "as" it is
        ENV A=2 E=$A F=${NONE:-default} G=${A:+set} H=\$A PATH="/opt/bin:$PATH"
        COPY a.txt /v/${F}-$E
        RUN echo "$A|$B|$C|$D|$E|$F|$G|$H|$OLD|$PATH" >/v/all
        """,
    "arguments": """
        ARG BASE=base
        ARG GLOBAL=outer
        FROM ${BASE}
        RUN echo "[$GLOBAL]" >/before
        ARG GLOBAL
        ARG GIVEN=default
        ARG OWN=$GIVEN-own
        ARG TARGETARCH
        ENV KEPT=$OWN
        RUN echo "$GLOBAL $GIVEN $OWN $TARGETARCH" >/after
        """,
    "continuations": """
          from base
        # a comment
        run echo one \\
        # within
            two \\\t

            three >/joined # to the shell
        RUN echo 'a\\
        b' >/glued
        """,
    "backtick": "# escape=`\nFROM base\nENV P=1 `\n Q=2\nRUN echo $P `\n more >/escaped",
    "crlf": "\ufeffFROM base\r\nENV A=1 \\\r\n B=2\r\nRUN echo $A$B >/crlf\r\n",
    "shells": """
        FROM base
        RUN ["/bin/sh", "-c", "echo \\"$0\\" >/exec-form", "zero"]
        RUN [ -d /etc ] && touch /not-json
        CMD echo shell form
        SHELL ["/bin/bash", "-o", "pipefail", "-c"]
        RUN echo {1..3} >/bash
        """,
    "workdirs": """
        FROM base
        WORKDIR /a
        WORKDIR b
        ENV SUB=c
        WORKDIR ../$SUB
        COPY a.txt .
        COPY b.txt sub/
        RUN pwd >where
        """,
    "deletions": """
        FROM base
        COPY src /src
        RUN rm /bin/tar && rm -r /src/lib && mkdir /src/lib && touch /src/lib/new
        RUN rm -r /usr/share && echo file >/usr/share && rm /share && mkdir /share
        RUN mv /src /moved && chmod 700 /moved
        """,
    "odd files": """
        FROM base
        RUN mkdir /odd && cd /odd && echo x >one && ln one two && ln -s missing dangling && \\
            mkfifo pipe && touch 'new\tline' .hidden "$(printf 'caf\\351')" && chmod 0 .hidden && \\
            mkdir -m 1777 sticky && mkdir -m 500 closed && cp /bin/id suid && chmod u+s suid
        RUN cat /odd/two >/odd/three
        """,
    "compression": """
        FROM base
        COPY text.gz a.txt /data/
        RUN touch /step
        COPY b.txt /data/
        RUN g=gz; ${g}ip -d /data/text.gz
        RUN gzip -n /data/a.txt
        """,
    "users": """
        FROM base
        USER app
        RUN echo $(id -u) $(id -g) $HOME >/tmp/app
        USER 4321:8765
        RUN echo $(id -u) $(id -g) >/tmp/numbers
        USER root
        RUN echo $(id -u) $HOME >/tmp/root
        """,
    "real owners": """
        FROM base
        COPY src /src
        RUN chown -R app:staff /src && chmod g+s /src/lib && cp /bin/id /id && chmod 6755 /id
        USER app
        RUN touch /src/lib/new /src/own && /id -u >/src/setuid; touch /etc/refused || true
        """,
    "stages": """
        FROM base AS common
        ENV STAGE=common
        COPY src /src
        FROM common AS one
        RUN echo $STAGE >/src/one
        FROM common AS two
        COPY --chown=app:app a.txt /owned/
        FROM base AS unused
        RUN false
        FROM common
        COPY --from=one /src /from-one
        COPY --from=2 /owned/*.txt /from-two/
        COPY --from=base /share /from-image
        """,
    "triggers": """
        FROM base AS parent
        ONBUILD COPY a.txt /triggered
        ONBUILD RUN cat /triggered >/twice
        FROM parent
        RUN cat /twice >/thrice
        """,
    "mounts": """
        FROM base AS tools
        COPY run.sh /tools/
        FROM base
        RUN --mount=type=bind,source=src,target=/m cp -r /m /bound
        RUN --mount=type=bind,from=tools,source=/tools,target=/m /m/run.sh >/ran
        RUN --mount=type=cache,target=/c echo cached >/c/file
        RUN --mount=type=cache,target=/c --mount=type=tmpfs,target=/t cp /c/file /t/ && cp /t/file /
        RUN --mount=type=secret,id=token,target=/token cat /token >/told
        """,
    "heredocs": f"""
        FROM base
        ENV WHO=world
        COPY <<EOF /greeting
        hello $WHO
        EOF
        RUN cat <<A >/first && cat <<-'B' >/second
        $WHO
        A
        \t$WHO
        \tB
        {PLAIN}FROM base
        {PLAIN}ENV WHO=world
        {PLAIN}RUN echo hello world >/greeting; echo world >/first; echo '$WHO' >/second
        """,
    "settings": """
        FROM base
        LABEL a=1 "b c"="d e"
        EXPOSE 80 53/udp
        VOLUME ["/tmp", "/root"]
        STOPSIGNAL SIGINT
        HEALTHCHECK --interval=5s --timeout=2m --retries=4 CMD ["test", "-e", "/ready"]
        ENTRYPOINT ["/bin/sh", "-c"]
        CMD ["id"]
        """,
}
SETTINGS = "Env Cmd Entrypoint WorkingDir User Labels ExposedPorts Volumes StopSignal Healthcheck"

# What buildah leaves behind as mount points.
MOUNT_POINTS = {"dev", "proc", "sys", "run", "etc/hosts", "etc/hostname", "etc/resolv.conf"}
MOUNT_POINTS |= {"run/.containerenv"}


def write_context(user):
    names = "a.txt|b.txt|with space.txt|src/main.py|src/lib/keep.py|src/lib/x.py|src/lib/x.pyc"
    for name in names.split("|"):
        user.write(name, f"{name}\n")
    user.write("run.sh", "#!/bin/sh\necho ran", mode=0o750)
    user.write("links/file", "file", mode=0o600)
    (user.workspace / "src/empty").mkdir(mode=0o750)
    for name, target in {"link": "a.txt", "links/up": "../b.txt", "links/abs": "/none"}.items():
        (user.workspace / name).symlink_to(target)
    members = [entry("d/", mode=0o750), entry("d/e", "owned", uid=7, gid=8, mode=0o640)]
    pack = layer(*members, entry("d/f", "linked"), hard_link("d/g", "d/f"), symlink("s", "d/f"))
    for suffix, compress in {"": bytes, ".gz": gzip.compress, ".xz": lzma.compress}.items():
        user.write(f"pack.tar{suffix}", compress(pack))
    user.write("text.gz", gzip.compress(b"text"))


def base_layout(user):
    extra = layer(
        entry("etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:1000:1001::/home/app:/bin/sh\n"),
        entry("etc/group", "root:x:0:\napp:x:1001:\nstaff:x:50:\n"),
        entry("usr/share/doc", "text"),
        symlink("share", "usr/share"),
        *images.program_entries("ln cp mkfifo gzip"),
    )
    layers = [images.shell_layer(), extra]
    return images.layout_with_history(user.tmp / "base", layers, Env=["PATH=/bin"], Cmd=["sh"])


def describe(root, owners):
    """By path: the type and mode, the owner, the content, and the first name of a hard link."""
    tree, names = {}, {}
    for path in sorted(root.rglob("*")):
        name, facts = str(path.relative_to(root)), path.lstat()
        content = None
        if stat.S_ISLNK(facts.st_mode):
            content = os.readlink(path)
        elif stat.S_ISREG(facts.st_mode):
            data = path.read_bytes()
            content = data if len(data) < 200 else hashlib.sha256(data).hexdigest()
        uid, gid, mode = owners(name, facts)
        if name not in MOUNT_POINTS:
            tree[name] = (
                stat.filemode(mode),
                uid,
                gid,
                content,
                names.setdefault(facts.st_ino, name),
            )
    return tree


def settings(config):
    found = {key: config["config"].get(key) or None for key in SETTINGS.split()}
    return found | {"Env": sorted(found["Env"])}


def with_buildah(lab, root, user, layout, flags):
    """Root runs it, so that owners are real. A chroot needs neither cgroups nor a network."""
    store = root.tmp / "buildah"
    program = [lab.need("buildah"), f"--root={store}", f"--runroot={store}.run"]
    root.env |= {"TMPDIR": str(root.tmp), "BUILDAH_ISOLATION": "chroot", "BUILDAH_FORMAT": "docker"}

    def buildah(*args):
        return root.host(*program, "--storage-driver=vfs", *args, status=0).stdout.strip()

    buildah("tag", buildah("pull", "-q", f"oci:{layout}"), "base")
    flags = [*flags, "--identity-label=false", "--pull-never", "-f", user.tmp / "theirs"]
    buildah("build", *flags, "-t", "app", user.workspace)
    config = json.loads(buildah("inspect", "--type=image", "app"))["Docker"]
    return Path(buildah("mount", buildah("from", "app"))), config


@pytest.mark.parametrize("shape", SHAPES)
def test_the_same_as_buildah(lab, user, root, shape):
    text, ignore = SHAPES[shape] if isinstance(SHAPES[shape], tuple) else (SHAPES[shape], "")
    text = text if "\r" in text else textwrap.dedent(text.replace("\t", "\0")).replace("\0", "\t")
    if shape == "real owners" and (reason := setups.without_subordinate_ids()):
        pytest.skip(reason)
    plain = "\n".join(text.split(PLAIN)[1:]) or text
    write_context(user)
    user.write(".dockerignore", ignore)
    user.write(user.tmp / "theirs", plain.encode())
    token = user.write(user.tmp / "token", "made-up")
    flags = ["--build-arg", "GIVEN=given", "--secret", f"id=token,src={token}"]
    layout = base_layout(user)
    user.run("image", "import", "base", layout, status=0)
    user.run("image", "build", *flags, "-t", "app", "-f", "-", ".", input=text.encode(), status=0)
    ours = images.root_of(user, "app")
    listed = images.owners_of(ours)
    theirs, config = with_buildah(lab, root, user, layout, flags)

    assert describe(ours, lambda name, facts: listed.get(name, (0, 0, facts.st_mode))) == describe(
        theirs, lambda _, facts: (facts.st_uid, facts.st_gid, facts.st_mode)
    )
    assert settings(json.loads((ours / "../config.json").read_text())) == settings(config)
