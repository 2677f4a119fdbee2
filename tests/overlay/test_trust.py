"""Real clients, with no flags, against a service (the run's CA) and a host that `ca` certifies."""

import hashlib
import io
import json
import tarfile
import zipfile

import pytest

from lab import images, kernel
from lab.registries import GitHost, NpmRegistry, PackageIndex

pytestmark = pytest.mark.interop

HOSTS = ("service.test", "direct.test")
HELLO = "".join(f"hello from {host}\n" for host in HOSTS)
TOKEN = "made-up-token-for-clients"
JAVA_FETCH = """
public class Fetch {
    public static void main(String[] urls) throws Exception {
        for (String url : urls)
            java.net.URI.create(url).toURL().openStream().transferTo(System.out);
    }
}
"""


@pytest.fixture
def with_both(user, net, lab):
    """Runs a script in which `each` calls a command with $HOST as either host."""

    def attempt(script, handler=None, *flags):
        service, direct = (net.https(host, handler) for host in HOSTS)
        policy = user.policy(f"""
            [network]
            allow = direct.test
            ca = {lab.ca.file}
            [service s]
            host = service.test
            allow = * /**
            secret = env:TOKEN
        """)
        each = f'each() {{ for HOST in {" ".join(HOSTS)}; do export HOST; (eval "$1"); done; }}'
        script = f"set -e; {each}\n{script}"
        run = user.run("-p", policy, *flags, sh=script, env={"TOKEN": TOKEN}, status=0, timeout=200)
        assert {r.headers["Authorization"] for r in service.requests} == {f"Bearer {TOKEN}"}
        assert {r.headers["Authorization"] for r in direct.requests} == {None}
        return run.stdout

    return attempt


@pytest.mark.root
@pytest.mark.parametrize("client", ["curl -fsS", "wget -qO-", "env -i curl -fsS"])
def test_curl_and_wget(with_both, lab, client):
    lab.need("wget")
    assert with_both(f"each '{client} https://$HOST/'") == HELLO


def test_python(with_both, lab, user):
    user.write(
        "get.py",
        "import httpx, requests, sys, urllib.request\n"
        "for url in sys.argv[1:]:\n"
        "    text = urllib.request.urlopen(url).read().decode()\n"
        "    assert text == requests.get(url).text == httpx.get(url).text\n"
        "    print(text, end='')\n",
    )
    script = f"{lab.venv}/bin/python get.py https://service.test https://direct.test"
    assert with_both(script, None, "--read", lab.venv) == HELLO


def test_pip(with_both, lab):
    index = PackageIndex().add("lab-app", "1.0", {"lab_app.py": "installed\n"})
    script = f"""each '
        {lab.venv}/bin/python -m pip install --quiet --disable-pip-version-check --retries 0 \\
            --no-compile --no-cache-dir --index-url https://$HOST/simple/ --target $HOST lab-app
        cat $HOST/lab_app.py'
    """
    assert with_both(script, index, "--read", lab.venv) == "installed\n" * 2


def test_git(with_both, lab):
    git = GitHost(lab).add("project", {"note": "cloned\n"})
    script = "each 'git clone -q https://$HOST/project.git $HOST; cat $HOST/note'"
    assert with_both(script, git) == "cloned\n" * 2


def test_node(with_both, lab, user):
    lab.need("node")
    user.write("get.mjs", "process.stdout.write(await (await fetch(process.argv[2])).text())")
    assert with_both("each 'node get.mjs https://$HOST/'") == HELLO


def test_npm_even_where_an_npmrc_names_other_roots(with_both, lab):
    lab.need("npm")
    registry = NpmRegistry()
    registry.add("app", "1.0.0", {"index.js": "installed\n"})
    script = """each '
        mkdir $HOST; cd $HOST; echo {} > package.json
        sed /END/q /etc/ssl/certs/ca-certificates.crt > other.pem; echo cafile=other.pem > .npmrc
        npm install --no-audit --no-fund --no-update-notifier --fetch-retries 0 --cache cache \\
            --registry https://$HOST/ app >&2
        cat node_modules/app/index.js'
    """
    assert with_both(script, registry) == "installed\n" * 2


def test_go(with_both, lab):
    lab.need("go")
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("lab.test/m@v1.0.0/note", "fetched\n")
    files = {"info": {"Version": "v1.0.0"}, "mod": "module lab.test/m\n", "zip": packed.getvalue()}
    script = """each '
        GOSUMDB=off GOPROXY=https://$HOST GOMODCACHE=/tmp/$HOST go mod download lab.test/m@v1.0.0
        cat /tmp/$HOST/lab.test/m@v1.0.0/note'
    """
    assert with_both(script, lambda r: files[r.path.rpartition(".")[2]]) == "fetched\n" * 2


def test_cargo(with_both, lab, user):
    lab.need("cargo")
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\n[lib]\npath = "lib.rs"\n'
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in {"Cargo.toml": manifest.format("part"), "lib.rs": "fetched\n"}.items():
            member = tarfile.TarInfo(f"part-1.0.0/{name}")
            member.size, member.mode = len(text), 0o644
            archive.addfile(member, io.BytesIO(text.encode()))
    crate = packed.getvalue()
    entry = {"name": "part", "vers": "1.0.0", "deps": [], "features": {}}
    entry["cksum"] = hashlib.sha256(crate).hexdigest()

    git = GitHost(lab)
    for host in HOSTS:
        config = json.dumps({"dl": f"https://{host}/dl"})
        git.add(host, {"config.json": config, "pa/rt/part": json.dumps(entry)})

    def registry(request):
        return crate if request.path == "/dl/part/1.0.0/download" else git(request)

    dependency = '[dependencies]\npart = { version = "1", registry = "lab" }\n'
    user.write("Cargo.toml", manifest.format("app") + dependency)
    script = """each '
        rm -f Cargo.lock; export CARGO_HOME=/tmp/$HOST
        CARGO_REGISTRIES_LAB_INDEX=https://$HOST/$HOST.git cargo fetch
        cat $CARGO_HOME/registry/src/*/part-1.0.0/lib.rs'
    """
    assert with_both(script, registry) == "fetched\n" * 2


def test_java(with_both, lab, user):
    lab.need("javac")
    user.write("Fetch.java", JAVA_FETCH)
    script = "java -XX:TieredStopAtLevel=1 Fetch.java https://service.test https://direct.test"
    assert with_both(script) == HELLO


def test_javas_stores_keep_their_roots_and_a_valid_checksum(user, lab):
    lab.need("keytool")
    other = user.write(user.tmp / "jdk/lib/security/cacerts", b"\x30\x82 as PKCS #12 starts")
    count = "keytool -J-XX:TieredStopAtLevel=1 -list -storepass changeit {} | grep -c trustedCert"
    before = int(user.host(sh=count.format("-cacerts"), status=0).stdout)
    run = user.run(
        *("--set", f"network.ca={lab.ca.file}", "--read", other.parents[2]),
        *("--env", f"JAVA_HOME={other.parents[2]}"),
        sh=f"{count.format('-cacerts')}; {count.format(f'-keystore {other}')}; "
        "grep -c BEGIN $SSL_CERT_FILE",
        status=0,
    )
    extended, replaced, bundle = map(int, run.stdout.split())
    assert extended == before + 1 and replaced == bundle > 1


def test_a_root_without_a_bundle_borrows_the_hosts(with_both, user):
    root = user.tmp / "root"
    (root / "usr").mkdir(parents=True)
    kernel.bind("/usr", root / "usr", read_only=True)
    for name in ("bin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    script = "test ! -e /etc/ssl; test $(grep -c BEGIN $SSL_CERT_FILE) -gt 2"
    script += "; each 'curl -fsS https://$HOST/'"
    assert with_both(script, None, "--set", f"sandbox.root={root}") == HELLO


@pytest.mark.root
def test_an_images_bundle_is_extended_in_the_run_alone_and_can_be_replaced(user, lab):
    bundle = "/etc/ssl/certs/ca-certificates.crt"
    flags = images.add(
        user,
        "small",
        images.entry(bundle[1:], "theirs\n"),
        images.symlink("etc/ssl/cert.pem", bundle),
        images.entry("usr/local/share/"),
    )
    flags += ["--set", "sandbox.user=root"]
    ca = lab.ca.file.read_text()
    script = f"cat {bundle} $SSL_CERT_FILE /usr/local/share/ca-*/*; echo > /new; mv /new {bundle}"
    run = user.run(*flags, "--set", f"network.ca={lab.ca.file}", sh=script, status=0)
    assert run.stdout == f"theirs\n\n{ca}" * 2 + ca
    assert user.run(*flags, sh=f"cat {bundle}", status=0).stdout == "theirs\n"


@pytest.mark.slow
def test_python_in_a_debian_image_before_and_after_its_roots_are_rebuilt(with_both, user):
    get = "import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode().strip())"
    script = f"""
        export GET='{get}'; each 'python3 -c "$GET" https://$HOST/'
        update-ca-certificates --fresh >&2; each 'env -i python3 -c "$GET" https://$HOST/'
    """
    flags = (*images.add_debian(user, "debian"), "--set", "sandbox.user=root")
    assert with_both(script, None, *flags) == HELLO * 2


def test_variables_are_set_only_when_needed_and_yield_to_the_policy(user, lab):
    script = "echo $SSL_CERT_FILE,$PIP_CERT; ls /run"
    assert user.run(sh=script, status=0).stdout == ",\n"
    flags = ("--set", f"network.ca={lab.ca.file}", "--env", "PIP_CERT=/mine")
    run = user.run(*flags, sh=script, status=0)
    assert run.stdout == "/run/agentrun/ca-bundle.pem,/mine\nagentrun\n"
