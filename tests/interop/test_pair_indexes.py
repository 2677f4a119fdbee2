"""Under `pair`, each real tool installs from the mirror that its user set up, with no question."""

import base64
import hashlib
import io
import json
import shutil
import tarfile
import zipfile

import pytest

from lab import Response, clients
from lab.registries import NOT_FOUND, GitHost, NpmRegistry, PackageIndex

PASSWORD = "made-up-password"
URL = f"https://me:{PASSWORD}@mirror.test"
BASIC = "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()


@pytest.fixture
def install(user, net, lab):
    def install(handler, file, settings, script, login=BASIC):
        def with_login(request):
            allowed = request.headers["Authorization"] == login
            return handler(request) if allowed else Response("", status=401)

        net.host("mirror.test", private=True)
        net.https("mirror.test", with_login)
        user.write(user.home / file, settings)
        script = f"set -e; {script}; grep -rs {PASSWORD} ~ . || true"
        env = {"SSL_CERT_FILE": str(lab.ca.file)}
        r = user.run(
            "pair", "--set=network.ask_timeout=1s", sh=script, env=env, status=0, timeout=200
        )
        assert "installed" in r.stdout and PASSWORD not in r.stdout
        assert [event["target"] for event in r.events(decision="deny")] == []

    return install


def tar(files, compression):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=f"w:{compression}") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(path)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def serve(files):
    return lambda request: files.get(request.path, NOT_FOUND)


def put_on_path(user, program):
    (user.home / ".local/bin").mkdir(parents=True)
    shutil.copy(program, user.home / ".local/bin")
    user.env["PATH"] += f":{user.home}/.local/bin"


TINY = PackageIndex().add("tiny", "1", {"tiny.py": "installed"})


def test_pip_from_loopback(user, net):
    index = net.http("local", TINY, address="127.0.0.1", port=0)
    env = {"PIP_INDEX_URL": f"http://localhost:{index.port}/simple"}
    user.run("pair", sh="python3 -m pip install -t deps tiny", env=env, status=0, timeout=200)
    assert (user.workspace / "deps/tiny.py").read_text() == "installed"


def test_uv(user, lab, install):
    put_on_path(user, clients.installed(lab, "venv", "uv") / "bin/uv")
    settings = f'[[index]]\nurl = "{URL}/simple"\ndefault = true\n'
    install(
        TINY, ".config/uv/uv.toml", settings, "uv pip install --target deps tiny; cat deps/tiny.py"
    )


def test_npm(install):
    registry = NpmRegistry().add("tiny", "1.0.0", {"index.js": "console.log('installed')"})
    settings = f"registry=https://mirror.test/\n//mirror.test/:_authToken={PASSWORD}\n"
    install(
        registry, ".npmrc", settings, "npm install tiny; node -r tiny -e 0", f"Bearer {PASSWORD}"
    )


def test_go(user, lab, install):
    lab.need("go")
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("lab.test/tiny@v1.0.0/word", "installed")
    parts = {
        "info": {"Version": "v1.0.0"},
        "mod": "module lab.test/tiny\n",
        "zip": packed.getvalue(),
    }
    files = {f"/lab.test/tiny/@v/v1.0.0.{kind}": body for kind, body in parts.items()}
    script = "go mod download lab.test/tiny@v1.0.0; cat ~/go/pkg/mod/lab.test/*/word"
    install(serve(files), ".config/go/env", f"GOPROXY={URL}\nGOSUMDB=off\n", script)


def test_cargo(user, lab, install):
    lab.need("cargo")
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\n'
    files = {"Cargo.toml": manifest.format("tiny"), "src/lib.rs": "// installed"}
    crate = tar({f"tiny-1.0.0/{path}": text for path, text in files.items()}, "gz")
    entry = {"name": "tiny", "vers": "1.0.0", "deps": [], "features": {}}
    entry["cksum"] = hashlib.sha256(crate).hexdigest()
    config = {"dl": "https://mirror.test/crates"}
    index = GitHost(lab).add(
        "index", {"config.json": json.dumps(config), "ti/ny/tiny": json.dumps(entry)}
    )
    user.write("Cargo.toml", manifest.format("app") + '[dependencies]\ntiny = "1"\n')
    user.write("src/lib.rs", "")
    install(
        lambda request: crate if request.path.startswith("/crates/") else index(request),
        ".cargo/config.toml",
        '[source]\ncrates-io.replace-with = "m"\nm.registry = "https://mirror.test/index.git"\n',
        "cargo fetch; cat ~/.cargo/registry/src/*/tiny-1.0.0/src/lib.rs",
        login=None,
    )


def test_maven(user, lab, install):
    lab.need("mvn")
    name = "<groupId>lab</groupId><artifactId>{}</artifactId><version>1</version>"
    pom = "<project><modelVersion>4.0.0</modelVersion>{}<packaging>pom</packaging></project>"
    user.write(
        "pom.xml", pom.format(f"<parent>{name.format('installed')}</parent>{name.format('app')}")
    )
    settings = f"""<settings>
    <servers><server><id>m</id><username>me</username><password>{PASSWORD}</password></server></servers>
    <mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf><url>https://mirror.test/m2</url></mirror></mirrors>
    </settings>"""
    files = {"/m2/lab/installed/1/installed-1.pom": pom.format(name.format("installed"))}
    install(
        serve(files),
        ".m2/settings.xml",
        settings,
        "mvn -q -B validate >&2; ls ~/.m2/repository/lab",
    )


def test_conda(lab, install):
    lab.need("micromamba")
    record = {"name": "tiny", "version": "1", "build": "0", "build_number": 0, "depends": []}
    parts = {"info/index.json": json.dumps(record), "info/files": "word\n", "word": "installed"}
    package = tar(parts, "bz2")
    record |= {"size": len(package), "sha256": hashlib.sha256(package).hexdigest()}
    files = {
        "/team/noarch/repodata.json": {"packages": {"tiny-1-0.tar.bz2": record}},
        "/team/noarch/tiny-1-0.tar.bz2": package,
    }
    script = "micromamba create -qy -p ./env tiny >&2; cat env/word"
    install(serve(files), ".condarc", f"channels:\n  - {URL}/team\n", script)
