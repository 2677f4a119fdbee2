"""`make install`, and the installed tree on its own."""

import os
import stat
import subprocess

import pytest


def install(lab, *settings):
    """Install what is already built, under the umask of a careful administrator."""
    build = os.path.relpath(lab.build, lab.source)
    subprocess.run(
        ["make", "--silent", "--old-file=all", "install", f"BUILD={build}", *settings],
        cwd=lab.source,
        env={"PATH": os.environ["PATH"]},
        umask=0o077,
        check=True,
    )


def files_in(tree):
    return {path.relative_to(tree) for path in tree.rglob("*") if path.is_file()}


def test_destdir_holds_everything_under_the_prefix(lab, tmp_path):
    prefix, stage = tmp_path / "prefix", tmp_path / "stage"
    install(lab, f"PREFIX={prefix}", f"DESTDIR={stage}")
    staged = stage / prefix.relative_to("/")
    assert not prefix.exists()
    assert len(files_in(stage)) == len(files_in(staged))
    assert files_in(staged) >= files_in(lab.prefix)


def test_all_can_read_it_and_nothing_is_privileged(lab, tmp_path):
    install(lab, f"PREFIX={tmp_path}/prefix")
    for path in (tmp_path / "prefix").rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) in (0o644, 0o755), path
        assert "security.capability" not in os.listxattr(path), path


@pytest.mark.root
def test_it_runs_without_the_checkout(lab, user, net, tmp_path):
    install(lab, "PREFIX=/usr", f"DESTDIR={tmp_path}/stage")
    moved = (tmp_path / "stage/usr").rename(tmp_path / "moved")
    (tmp_path / "link").symlink_to(moved / "bin/agentrun")
    origin = net.http("origin.test")
    with lab.hidden(lab.source), lab.hidden(lab.prefix):
        flags = ["-p", "dev", "--set", "sandbox.seccomp=strict", "--allow", "origin.test"]
        run = user.host(tmp_path / "link", *flags, "--", "curl", "-sS", origin.url, status=0)
        log = user.host(tmp_path / "link", "log", "last", status=0)
    assert run.stdout == "hello from origin.test\n"
    assert "origin.test:80" in log.stdout
