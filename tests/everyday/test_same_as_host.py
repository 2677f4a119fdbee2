"""Tools that move and link files give the host's results on a project that the host made."""

import shutil
from pathlib import Path

import pytest

from lab import clients, kernel
from lab.registries import NpmRegistry, PackageIndex

pytestmark = pytest.mark.interop

GIT = """
git init -q -b main repo; cd repo; git config user.name a; git config user.email a@a.test
mkdir -p src/deep; for n in 1 2 3; do echo $n > src/deep/$n; git add .; git commit -qm $n; done
git worktree add -q ../side; git gc -q; echo 4 > src/4; git add .; git commit -qm 4
"""
NODE = """
echo '{"name": "p", "dependencies": {"app": "1"}}' > package.json
echo 'registry=http://npm.test/\nstore-dir=.store\nupdate-notifier=false\naudit=false' > .npmrc
"""
VENV = "export UV_CACHE_DIR=$PWD/cache UV_DEFAULT_INDEX=http://pypi.test/simple UV_NO_PROGRESS=1\n"
TREE = "mkdir -p a/sub; echo 1 > a/f; echo 2 > a/sub/g; ln -s f a/link; cp -a a b\n"
CRATE = "cargo init -q --vcs none --name app; cargo build -q\n"

# What the host does first, and then the job.
JOBS = {
    "git": (
        GIT,
        """
        cd repo; echo 5 >> src/4; git stash -q; git mv src lib; git commit -qm moved
        git stash pop -q; git status -s; git worktree move ../side ../other
        git -C ../other log --format=%s
        git clone -q --local . ../copy; git gc -q --prune=now; git worktree remove ../other
        git fsck --no-dangling; git -C ../copy fsck --no-dangling; git checkout -qf HEAD~; ls -R
        """,
    ),
    "rsync": (
        TREE,
        """
        rsync -aH --link-dest=../a a/ c; test a/f -ef c/f; echo 3 > c/new; ln c/new c/twin
        rsync -aH --delete --delay-updates --backup-dir=../old c/ b; rsync -ai --dry-run c/ b
        cp -al b d; tar -c --sort=name b d | tar -tv | grep -c ^h; du -s --inodes b d
        rsync -a --remove-source-files a/ e; find . -type f -printf '%p %n\\n' | sort
        """,
    ),
    "make": (
        "mkdir src; echo 'int main(){}' > src/m.c; echo 'src/m: src/m.o' > Makefile; make -s",
        "make; mv src old; cp -al old src; make; touch old/m.c; make; src/m",
    ),
    "npm": (
        NODE + "npm install -s",
        "npm i -s app@2; node -p 'require(`app`)'; npm remove -s app; npm ci -s; ls node_modules",
    ),
    "pnpm": (
        NODE + "pnpm install -s",
        """
        rm -r node_modules; pnpm install -s --offline; stat -Lc %h node_modules/app/index.js
        pnpm add -s app@2; node -p 'require(`app`)'; pnpm store status 2>&1 | tail -1
        """,
    ),
    "uv": (
        VENV + "uv venv -q --no-managed-python; uv pip install -q tool==1",
        VENV
        + """
        uv venv -q --no-managed-python two; uv pip install -q -p two --offline tool==1
        find cache -samefile two/lib/*/*/tool/__init__.py | wc -l; uv pip install -q tool==2
        .venv/bin/python -c 'import tool'; uv cache prune -q; two/bin/python -c 'import tool'
        """,
    ),
    "cargo": (
        CRATE,
        """
        cargo build -v 2>&1 | grep -o Fresh; sed -i s/world/you/ src/main.rs; cargo run -q
        stat -c %h target/debug/app; cargo clean -q; ls
        """,
    ),
}


@pytest.fixture(scope="module")
def tools(lab):
    debian, uv = clients.unpacked(lab, "file-tools"), clients.installed(lab, "venv", "uv")
    return debian, uv, clients.installed(lab, "npm-tree", "pnpm")


@pytest.fixture
def flags(user, tools):
    debian, uv, npm = tools
    user.env["PATH"] += f":{debian}/usr/bin:{uv}/bin:{npm}/.bin"
    [user.env["LD_LIBRARY_PATH"]] = map(str, debian.glob("usr/lib/*-linux-*"))
    variables = [f"--env={name}={user.env[name]}" for name in ("PATH", "LD_LIBRARY_PATH")]
    return [*variables, *(f"--read={tree}" for tree in tools), "--set", "files.mode=overlay"]


@pytest.mark.parametrize("name", JOBS)
def test_a_job(user, net, lab, flags, name):
    if name in ("cargo", "npm"):
        lab.need(name)
    npm, pypi = NpmRegistry("http"), PackageIndex()
    for n in "12":
        npm.add("app", f"{n}.0.0", {"index.js": f"module.exports = {n}", "lib/x.js": ""})
        pypi.add("tool", n, {"tool/__init__.py": f"print({n})"})
    net.http("npm.test", npm)
    net.http("pypi.test", pypi)
    before, job = (f"set -e; exec 2>&1\n{script}" for script in JOBS[name])
    user.host(sh=before, status=0, timeout=200)
    inside = user.run(*flags, "--allow=npm.test", "--allow=pypi.test", sh=job, timeout=200)
    outside = user.host(sh=job, status=0, timeout=200)
    assert (inside.stdout, inside.returncode) == (outside.stdout, 0)


def test_what_pacman_installed_in_etc_comes_in_until_it_is_edited(user, root, tools, tmp_path):
    package, top = tmp_path / "package", tmp_path / "top"
    names = [f"etc/{name}" for name in ("tool/a b", "tool/edited", "pacman.d/mirrorlist")]
    for name in names:
        root.write(package / name, "shipped\n")
    info = "pkgname = tool\npkgver = 1-1\narch = any\n" + "".join(f"backup = {n}\n" for n in names)
    root.write(package / ".PKGINFO", info)
    (top / "var/lib/pacman").mkdir(parents=True)
    script = f"""
        tar -C {package} -cf tool.pkg.tar .PKGINFO etc
        export LD_LIBRARY_PATH=$(echo {tools[0]}/usr/lib/*-linux-*)
        {tools[0]}/usr/bin/pacman --config /dev/null -r {top} --noconfirm -U tool.pkg.tar
    """
    root.host(sh=script, status=0)
    (top / "etc/tool/edited").write_text("password\n")
    shutil.copy("/etc/passwd", top / "etc")
    folders = [Path("/var/lib"), Path("/etc")]
    try:
        for folder in folders:
            kernel.bind(f"{top}{folder}", folder)
        r = user.run(sh="grep -r . /etc/tool /etc/pacman.d")
    finally:
        for folder in folders:
            kernel.unmount(folder)
    assert r.stdout == "/etc/tool/a b:shipped\n"
