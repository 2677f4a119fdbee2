"""agentrun image build, commit and prune."""

import gzip
import hashlib
import json
import os
import signal
import textwrap

import pytest

from lab import images, kernel, oci_registry
from lab.images import entry, layer, owners_of, root_of, symlink
from lab.registries import GitHost
from many_users import needs_many

PASSWD = "root:x:0:0:root:/root:/bin/sh\napp:x:1000:1001::/home/app:/bin/sh\n"
GROUP = "root:x:0:\napp:x:1001:\nstaff:x:50:\n"
FETCH = 'exec 3<>/dev/tcp/$1/80 && printf "GET /x HTTP/1.0\\r\\n\\r\\n" >&3 && cat <&3'


@pytest.fixture
def base(user):
    files = [entry("etc/passwd", PASSWD), entry("etc/group", GROUP), entry("usr/share/")]
    files += [
        symlink("share", "usr/share"),
        entry("bin/fetch", f"#!/bin/bash\n{FETCH}", mode=0o755),
    ]
    images.add(user, "base", *files, Env=["PATH=/bin"], Cmd=["sh"])


def build(user, text, *flags, status=0, **options):
    user.write("Dockerfile", textwrap.dedent(text).lstrip("\n"))
    return user.run("image", "build", "-t", "app", *flags, ".", status=status, **options)


def built(user, text, *flags):
    return json.loads(build(user, text, "--json", *flags).stdout)


def inspect(user, name="app"):
    return json.loads(user.run("image", "inspect", name, status=0).stdout)


def listing(top):
    return sorted(str(path.relative_to(top)) for path in top.rglob("*"))


def stored(user):
    return sorted(user.state.glob("snapshots/*/*"))


@pytest.mark.root
def test_stages_variables_and_settings(user, base):
    user.write("src/a.txt", "one")
    text = r"""
        # syntax=docker/dockerfile:1
        ARG FROM=nothing
        FROM missing.test/never AS unused
        FROM ${FROM} AS Maker
        ARG WORD=default
        WORKDIR /out
        COPY src/ ./
        RUN echo "$WORD $(cat a.txt)" >made \
            # a comment in between
            && rm /bin/tar
        FROM base
        ENV A=1 B="two words"
        ENV A=2 C=$A
        SHELL ["/bin/bash", "-c"]
        COPY --from=maker /out/made /share/
        RUN <<EOF
        [[ $B == two* ]] && echo $A$C >/result
        rm /bin/find
        echo kept >/run/file
        EOF
        USER app:staff
        RUN echo $(id -u):$(id -g):$HOME >/tmp/who
        EXPOSE 80 53/udp
        HEALTHCHECK --interval=1m30s CMD true
        ENTRYPOINT ["run"]
        """
    build(user, text, "--build-arg", "FROM=base", "--build-arg", "WORD=given", "--label", "k=v")
    root, settings = root_of(user, "app"), inspect(user)["config"]["config"]
    assert (root / "usr/share/made").read_text() == "given one\n"
    assert (root / "result").read_text() == "21\n"
    assert (root / "tmp/who").read_text() == "1000:50:/home/app\n"
    added = {"result", "run", "run/file", "tmp/who", "usr/share/made"}
    assert set(listing(root)) == set(listing(root_of(user, "base"))) - {"bin/find"} | added
    assert settings == {
        "Env": ["PATH=/bin", "A=2", "B=two words", "C=1"],
        "Shell": ["/bin/bash", "-c"],
        "User": "app:staff",
        "ExposedPorts": {"80/tcp": {}, "53/udp": {}},
        "Healthcheck": {"Test": ["CMD-SHELL", "true"], "Interval": 90 * 10**9},
        "Entrypoint": ["run"],
        "Labels": {"k": "v"},
    }
    assert [*user.state.glob("runs/*/files")] == []


def test_copy_and_add(user, base):
    for name in "a.txt b.txt d/c.txt d/e/f.log skip/x skip/keep".split():
        user.write(name, name)
    user.write("pack.tgz", gzip.compress(layer(entry("p/q", "packed", uid=7))))
    user.write("plain.gz", gzip.compress(b"no tar"))
    user.write(".dockerignore", "\ufeff**/*.log\r\nskip\r\n!skip/keep\r\n")
    text = """
        FROM base
        WORKDIR /t
        COPY *.txt none-*.txt many/
        COPY --chown=app --chmod=4750 a.txt renamed
        COPY d skip /t/merged
        COPY --parents d/*.txt kept/
        ADD pack.tgz plain.gz added/
        ARG X=1
        COPY <<A <<-'B' texts/
        $X "q"
        A
        \t$X
        B
        """
    build(user, text)
    top = root_of(user, "app") / "t"
    files = {name: (top / name).read_bytes() for name in listing(top) if (top / name).is_file()}
    assert gzip.decompress(files.pop("added/plain.gz")) == b"no tar"
    assert files == {
        "many/a.txt": b"a.txt",
        "many/b.txt": b"b.txt",
        "renamed": b"a.txt",
        "merged/c.txt": b"d/c.txt",
        "merged/keep": b"skip/keep",
        "kept/d/c.txt": b"d/c.txt",
        "added/p/q": b"packed",
        "texts/A": b'1 "q"\n',
        "texts/B": b"$X\n",
    }
    owners = owners_of(root_of(user, "app"))
    assert owners["t/renamed"] == (1000, 1001, 0o104750) and owners["t/added/p/q"][0] == 7
    assert (top / "renamed").stat().st_mode & 0o7777 == 0o750


OWNERS = """
    FROM base
    RUN mkdir /a && touch /a/f && chown -R 7:8 /a && chmod 2750 /a && chmod 700 /root
    USER app
    RUN --mount=type=cache,target=/c,uid=1000 touch /c/f /tmp/mine; touch /root/f || true
    """


@needs_many
@pytest.mark.root
def test_steps_have_real_users(user, base):
    assert "one uid" not in build(user, OWNERS).stderr
    root = root_of(user, "app")
    assert owners_of(root) == {
        "a": (7, 8, 0o42750),
        "a/f": (7, 8, 0o100644),
        "tmp/mine": (1000, 1001, 0o100644),
    }
    assert [*user.state.glob("owners/*")] == []
    assert not (root / "root/f").exists() and [*user.state.glob("runs/*/files")] == []
    user.run("image", "prune", status=0)
    assert len([*user.state.glob("snapshots/trees/*")]) == 2
    assert built(user, OWNERS)["cached"] == 0
    assert built(user, OWNERS, "--set", "sandbox.users=one")["cached"] == 0


def test_without_subordinate_ids_a_build_warns_once(other_user):
    images.add(other_user, "base", entry("etc/passwd", PASSWD))
    assert build(other_user, OWNERS).stderr.count("the steps have one uid") == 1
    assert owners_of(root_of(other_user, "app"))["tmp/mine"] == (1000, 1001, 0o100644)


def test_steps_are_cached_by_content_and_policy(user, base):
    text = "FROM base\nRUN echo 1 >/one\nCOPY a /a\nRUN cat /a >/two"
    user.write("a", "first")
    first = built(user, text)
    assert (len(first["runs"]), first["cached"]) == (2, 0)
    before = stored(user)
    for name in "Dockerfile", "a":
        user.write(f"moved/{name}", (user.workspace / name).read_text())
    user.write("moved/other", "not copied")
    moved = json.loads(user.run("image", "build", "--json", "-t", "app", "moved").stdout)
    assert (moved["digest"], moved["runs"], stored(user)) == (first["digest"], [], before)

    times = os.stat(user.workspace / "a")
    os.utime(user.write("a", "other"), ns=(times.st_atime_ns, times.st_mtime_ns))
    assert built(user, text)["cached"] == 1
    assert (root_of(user, "app") / "two").read_text() == "other"
    assert (root_of(user, "app") / "bin/sh").samefile(root_of(user, "base") / "bin/sh")
    assert built(user, text, "-p", "offline")["cached"] == 0
    assert built(user, text, "--no-cache")["cached"] == 0
    user.run("image", "prune", status=0)
    assert len([*user.state.glob("snapshots/trees/*")]) == 2


def test_a_step_has_a_policy_and_a_record(user, base, net):
    good, bad = net.http("good.test"), net.http("bad.test")
    r = build(user, "FROM base\nRUN fetch bad.test >/page")
    assert "public internet" in r.stderr and len(bad.requests) == 1
    r = build(
        user, "FROM base\nRUN fetch good.test; fetch bad.test", "--allow=good.test", status=125
    )
    assert "Dockerfile:2: the command failed" in r.stderr and "public internet" not in r.stderr
    assert (len(good.requests), len(bad.connections)) == (1, 1)
    run = r.stderr.split("`agentrun log ")[1].split("`")[0]
    assert "bad.test" in user.run("log", run, status=0).stdout
    user.run("verify", run, status=0)
    build(user, "FROM base\nRUN --network=none fetch good.test", status=125)
    assert len(good.connections) == 1


def test_add_fetches_under_the_policy(user, base, net):
    site = net.http("files.test", lambda request: "fetched")
    sum_of = "--checksum=sha256:" + hashlib.sha256(b"fetched").hexdigest()
    text = f"FROM base\nADD {sum_of} http://files.test/a/b%20c.txt?x /d/"
    assert "cannot fetch" in build(user, text, "-p", "offline", status=125).stderr
    assert site.connections == []
    build(user, text)
    build(user, text)
    assert (root_of(user, "app") / "d/b c.txt").read_text() == "fetched" and len(site.requests) == 1
    wrong = f"FROM base\nADD --checksum=sha256:{'0' * 64} http://files.test/a /a"
    assert "has the checksum" in build(user, wrong, status=125).stderr


@pytest.mark.parametrize("mode", ["overlay", "copy"])
def test_mounts_leave_nothing_in_the_image(user, base, lab, mode):
    user.write("lock", "bound")
    secret = user.write(user.tmp / "token", "made-up-" + "secret")
    text = """
        FROM base
        RUN --mount=type=cache,target=/var/cache/x echo kept >/var/cache/x/f
        RUN --mount=type=cache,target=/var/cache/x --mount=source=lock,target=/w/lock \
            --mount=type=tmpfs,target=/share --mount=type=secret,id=t \
            --mount=type=secret,id=t,env=T --mount=from=base,source=/etc,target=/e \
            cat /var/cache/x/f /w/lock /e/group >/seen; touch /share/gone; rm /bin/tar; \
            [ "$(cat /run/secrets/t)" = "$T" ] && echo ${#T} >>/seen
        RUN <<EOF
        #!/bin/bash
        echo ${BASH_VERSION:+bash} >>/seen
        EOF
        """
    flags = ["--secret", f"id=t,src={secret}", "--set", f"files.mode={mode}"]
    flags += ["--set", "sandbox.users=one"] if mode == "copy" else []
    build(user, text, *flags, "--set", f"network.ca={lab.ca.file}")
    root = root_of(user, "app")
    assert (root / "seen").read_text() == f"kept\nbound{GROUP}14\nbash\n"
    assert set(listing(root)) ^ set(listing(root_of(user, "base"))) == {"seen", "bin/tar"}
    kept = (path for path in user.state.rglob("*") if path.is_file() and not path.is_symlink())
    assert [path for path in kept if secret.read_bytes() in path.read_bytes()] == []


def test_the_policys_certificates_stay_out_of_the_image(user, lab):
    images.add(user, "base", entry("etc/ssl/certs/ca-certificates.crt", "theirs\n"))
    text = "FROM base\nRUN cat /etc/ssl/certs/ca-certificates.crt >/seen"
    build(user, text, "--set", f"network.ca={lab.ca.file}")
    assert "CERTIFICATE" in (root_of(user, "app") / "seen").read_text()
    assert (root_of(user, "app") / "etc/ssl/certs/ca-certificates.crt").read_text() == "theirs\n"


def test_nothing_outside_the_context_is_read(user, base):
    outside = user.write(user.tmp / "outside/file", "private")
    user.write("inside", "public")
    user.write("ignored", "private")
    user.write(".dockerignore", "ignored")
    links = {"out": outside, "folder": outside.parent, "in": "/inside", "around": "ignored"}
    for name, target in links.items():
        (user.workspace / name).symlink_to(target)
    for source in "out", "folder/file", os.path.relpath(outside, user.workspace), "around":
        assert "Dockerfile:2: " in build(user, f"FROM base\nCOPY {source} /x", status=125).stderr
    build(user, "FROM base\nRUN --mount=source=folder,target=/m true", status=125)
    build(user, "FROM scratch\nCOPY in /x\nCOPY . /all\nCOPY */file /none/")
    root = root_of(user, "app")
    assert (root / "x").read_text() == "public" and (root / "all/out").readlink() == outside
    assert not (root / "none").exists() and not (root / "all/ignored").exists()
    r = user.run("image", "build", "-t", "app", "-f", "out", ".", status=125)
    assert "outside the context" in r.stderr and "private" not in r.stderr


def test_the_state_directory_is_no_part_of_a_context(user):
    user.env["AGENTRUN_HOME"] = str(user.workspace / "state")
    user.write(".dockerignore", "!state")
    digest = built(user, "FROM scratch\nCOPY . /")["digest"]
    root = user.workspace / "state/snapshots/trees" / digest[7:] / "tree/root"
    assert listing(root) == [".dockerignore", "Dockerfile"]


def test_bad_input_names_its_line_and_changes_nothing(user, base):
    before = stored(user)
    for lines, message in {
        "RUN true\nFETCH x": "Dockerfile:3: unknown instruction 'FETCH'",
        "RUN true\nCOPY missing /": "Dockerfile:3: there is no missing in the context",
        "COPY --chown=nobody Dockerfile /": "Dockerfile:2: the image's /etc/passwd has no user",
        "COPY Dockerfile /etc/passwd/x": "Dockerfile:2: /etc/passwd is a file in the image",
        "RUN --security=insecure true": "Dockerfile:2: --security=insecure is refused",
        "RUN --mount=type=secret,id=a,required true": "Dockerfile:2: the step needs a secret",
        'RUN ["absent"]': "Dockerfile:2: ",
        "COPY Dockerfile /\nRUN exit 3": "Dockerfile:3: the command failed with status 3",
    }.items():
        assert message in build(user, f"FROM base\n{lines}", status=125).stderr
        assert stored(user) == before


def test_output_cannot_act_on_a_terminal(user, base):
    text = "FROM base\nRUN printf 'a\\033[31mb\\007\\n'; exit $FAIL"
    assert "  ab\\x07\n" in build(user, text).stderr
    assert "ab" not in build(user, text, "-q", "--no-cache").stderr.split()
    assert "  ab" in build(user, text, "-q", "--env", "FAIL=1", status=125).stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_build_leaves_nothing(user, base, ending):
    user.write("Dockerfile", "FROM base\nCOPY Dockerfile /\nRUN touch /x; echo 're''ady'; sleep 60")
    before = stored(user)
    building = user.spawn("image", "build", "-t", "app", ".")
    building.wait_for("ready")
    building.signal(ending)
    assert building.wait().returncode == -ending
    assert stored(user) == before and [*user.state.glob("runs/*/files")] == []
    assert user.run("ps", "--json", status=0).stdout == ""


def test_a_file_edited_during_a_build_is_not_cached_as_the_old_one(user, base):
    text = """FROM base AS early
        COPY a /a
        FROM base AS slow
        RUN echo 'wai''ting'; until [ -e /gate/open ]; do sleep 0.02; done
        FROM early
        COPY --from=slow /etc/group /g"""
    user.write("Dockerfile", text)
    user.write("a", "old")
    (user.tmp / "gate").mkdir()
    flags = ["--write", f"{user.tmp}/gate -> /gate"]
    building = user.spawn("image", "build", "-t", "app", *flags, ".")
    building.wait_for("waiting")
    user.write("a", "new")
    user.write(user.tmp / "gate/open", "")
    building.wait(status=0)
    assert (root_of(user, "app") / "a").read_text() == "new"
    user.write("a", "old")
    build(user, text, *flags)
    assert (root_of(user, "app") / "a").read_text() == "old"


def test_a_full_disk_is_named_and_changes_nothing(user):
    user.state.mkdir(exist_ok=True)
    kernel.mount("small", user.state, "tmpfs", options=f"size=1m,uid={user.uid},mode=700")
    user.write("big", b"x" * (2 << 20))
    r = build(user, "FROM scratch\nCOPY big /", status=125)
    assert "Dockerfile:2: " in r.stderr and "No space left" in r.stderr and stored(user) == []


@pytest.mark.slow
def test_add_clones_a_repository(user, lab, net):
    host = GitHost(lab)
    host.add("tool", {"src/main.c": "code", "README": "text"})
    net.http("git.test", host)
    url = "http://git.test/tool.git"
    build(user, f"FROM scratch\nADD {url} /all\nADD {url}#HEAD:src /part")
    wanted = "all all/README all/src all/src/main.c part part/main.c"
    assert listing(root_of(user, "app")) == wanted.split()
    build(user, f"FROM scratch\nADD --keep-git-dir {url} /")
    assert (root_of(user, "app") / ".git/HEAD").exists()
    assert (
        "the commit is" in build(user, f"FROM scratch\nADD --checksum=x {url} /", status=125).stderr
    )
    assert "not in the repo" in build(user, f"FROM scratch\nADD {url}#:../.. /", status=125).stderr


def test_concurrent_builds_run_a_step_once(user, base):
    user.write("Dockerfile", "FROM base\nRUN sleep 0.2; echo 1 >/a\nRUN echo 2 >/b")
    all_of = [user.spawn("image", "build", "-t", f"app{i}", ".") for i in range(3)]
    assert len({building.wait(status=0).stdout for building in all_of}) == 1
    assert len(user.runs()) == 2


def test_from_pulls_once_and_triggers_run(user, net):
    registry = oci_registry.Registry(net)
    ref = registry.add("team/base:1", [images.shell_layer()], OnBuild=["COPY a /from-trigger"])
    user.write("a", "text")
    build(user, f"FROM {ref}", "-t", "team/app:2")
    seen = len(registry.requests)
    build(user, f"FROM team/app:2\nCOPY --from={ref} /etc/group /g")
    assert listing(root_of(user, "app"))[-1] == "tmp" and len(registry.requests) == seen
    assert (root_of(user, "app") / "from-trigger").read_text() == "text"
    assert (root_of(user, "app") / "g").read_text() == "root:x:0:\n"


@pytest.mark.parametrize("mode", ["overlay", "copy"])
def test_commit(user, mode):
    flags = images.add(user, "base", entry("work/old", "x"), entry("d/old", "x"), Env=["A=1"])
    flags += ["--set", "files.workspace=image:/work", "--set", f"files.mode={mode}"]
    flags += ["--set", "sandbox.user=root"]
    script = "rm -r /work/old /d; mkdir /d; echo 1 >/work/new; echo 2 >/d/new"
    live = user.run("start", *flags, status=0).stdout.strip()
    user.run("exec", live, "--", "sh", "-c", script, status=0)
    user.run("image", "commit", live, "app", status=0)
    user.run("stop", live, status=0)
    changed = set(listing(root_of(user, "app"))) ^ set(listing(root_of(user, "base")))
    assert changed == {"work/old", "work/new", "d/old", "d/new"}
    r = user.run("--set", "sandbox.root=image:app", sh="echo $A; cat /work/new /d/new", status=0)
    assert r.stdout == "1\n1\n2\n"
    assert "--keep-caches" in user.run("image", "commit", live, "x", status=125).stderr
    user.run(*flags, "--keep-caches", sh=script, status=0)
    user.run("image", "commit", "last", "ended", status=0)
    assert listing(root_of(user, "ended")) == listing(root_of(user, "app"))
    user.run(sh="true", status=0)
    assert "not an image" in user.run("image", "commit", "last", "x", status=125).stderr


def test_an_option_that_a_build_does_not_use_is_named(user, base):
    text = "FROM base\nARG VERSION=1\nRUN true"
    said = build(user, text, "--build-arg=VERISON=2", "--set=sandbox.User=self").stderr
    assert "--build-arg VERISON has no effect" in said and "sandbox.user has no effect" in said
    assert "id=a has no effect" in build(user, text, "--secret=id=a,env=HOME").stderr
    text = text.replace("RUN", "RUN --mount=type=secret,id=a")
    assert "warning" not in build(user, text, "--secret=id=a,env=HOME").stderr
    quiet = build(user, text, "--build-arg=VERSION=2", "--build-arg=no_proxy=a.test").stderr
    assert "warning" not in quiet
    for secret in "id=a,src=Dockerfile,env=HOME", "id=a,src=Dockerfile,type=ssh":
        assert "--secret takes" in build(user, text, "--secret", secret, status=125).stderr


def test_an_allow_in_any_spelling_replaces_the_default_policy(user, base):
    def egress(*flags):
        return built(user, "FROM base", *flags)["egress_hash"]

    assert egress("--set", " Network.Allow = a.test") == egress("--allow", "a.test") != egress()


def test_a_step_that_saw_a_file_does_not_stand_in_for_one_that_hides_it(user, base):
    folder = user.write(user.tmp / "data/key", "made-up").parent
    text, flags = "FROM base\nRUN cat /data/key >/seen || true", ("--read", f"{folder} -> /data")
    build(user, text, *flags)
    assert (root_of(user, "app") / "seen").read_text() == "made-up"
    build(user, text, *flags, "--set", "files.hide=/data/key")
    assert (root_of(user, "app") / "seen").read_text() == ""
