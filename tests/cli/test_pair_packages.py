"""Under `pair`, the user's package indexes can be read, and their logins stay outside."""

import base64
import json

import pytest
import tomllib

from lab import Response


@pytest.fixture
def pair(user, lab):
    user.env["SSL_CERT_FILE"] = str(lab.ca.file)

    def pair(script, **options):
        flags = ["--set", "network.ask=no"]
        return user.run("pair", *flags, sh=script, status=0, **options)

    return pair


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode()).decode()


def test_a_public_index_can_be_read_and_not_written(user, net, pair):
    index, files = net.https("pypi.org"), net.https("files.pythonhosted.org")
    r = pair(f"curl -s {index.url}/simple/ {files.url}/a.whl; curl -s -d x {index.url}/legacy/")
    assert "agentrun refused POST" in r.stdout and "packages  pypi.org, files." in r.stderr
    assert [(q.method, q.path) for q in index.requests] == [("GET", "/simple/")]
    assert len(files.requests) == 1


def test_a_private_mirror_takes_its_place_and_its_login_opens_only_the_index(user, net, pair):
    net.host("mirror.test", private=True)
    mirror, public = net.https("mirror.test"), net.https("pypi.org")
    text = "[global]\r\nindex-url:\r\n  https://me:hush%40word@mirror.test/py/simple/\r\n"
    user.write(user.home / ".config/pip/pip.conf", text)
    r = pair(f"cat ~/.config/pip/pip.conf; env; curl -s {mirror.url}/py/a {mirror.url}/admin")
    assert "index-url=https://mirror.test/py/simple/" in r.stdout and "hush" not in r.stdout
    assert "hush" not in (r.run_dir / "policy.ini").read_text()
    seen = [(q.path, q.headers["Authorization"]) for q in mirror.requests]
    assert seen == [("/py/a", basic("me:hush@word"))]
    pair(f"! curl -s {public.url}", env={"UV_INDEX_URL": "https://mirror.test/py/simple"})
    assert public.connections == []


def test_an_index_on_loopback_and_one_in_the_workspaces_settings(user, net, pair):
    index = net.http("local", lambda _: Response("found"), address="127.0.0.1", port=0)
    planted = net.https("planted.test")
    user.write(".npmrc", f"registry={planted.url}\n")
    env = {"GOPROXY": f"http://127.0.0.1:{index.port}/go,direct"}
    env["NPM_CONFIG_USERCONFIG"] = str(user.workspace / ".npmrc")
    assert pair(f"curl -s ${{GOPROXY%,*}}/x; ! curl -s {planted.url}", env=env).stdout == "found"
    assert [q.path for q in index.requests] == ["/go/x"] and planted.connections == []


MAVEN = """<settings xmlns="x"><!-- <mirror><url>https://old.test</url></mirror> -->
<servers><server><id>m</id><username>me</username><password>${env.PASSWORD}</password></server>
</servers><mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf><url> https://i.test/a </url></mirror>
</mirrors><profiles><profile><properties><gpg>hush</gpg></properties><id>p</id></profile></profiles>
</settings>"""
UV = '[[index]]\nurl = "https://hush@i.test/a/simple"\ndefault = true\n'
CARGO = '[source.m]\nregistry = "sparse+https://i.test/a/"\n[registry]\ntoken = "hush"\n'
CONDA = "channels:\n  - https://me:hush@i.test/a\n  - https://i.test/t/hush/b\n"
NPM = "@acme:registry=https://i.test/a/\n//i.test/a/:_authToken=${PASSWORD}\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "text", "parse", "authorization"),
    [
        (".npmrc", NPM, str, "Bearer hush"),
        (".config/uv/uv.toml", UV, tomllib.loads, basic("hush:")),
        (".cargo/config.toml", CARGO, tomllib.loads, basic("net:hush")),
        (".condarc", CONDA, json.loads, basic("me:hush")),
        (".config/go/env", "GOPROXY=https://i.test/a|direct\n", str, basic("net:hush")),
        (".m2/settings.xml", MAVEN, str, basic("me:hush")),
    ],
    ids=["npm", "uv", "cargo", "conda", "go", "maven"],
)
def test_each_tools_settings_come_in(user, net, pair, file, text, parse, authorization):
    index = net.https("i.test")
    user.write(user.home / file, text)
    user.write(
        user.home / ".netrc", "machine b.test password x\nmachine i.test login net password hush"
    )
    r = pair(f"cat ~/{file}; curl -so /dev/null {index.url}/a/x", env={"PASSWORD": "hush"})
    assert "https://i.test/a" in str(parse(r.stdout))
    assert "hush" not in r.stdout and "old.test" not in r.stdout + r.stderr
    assert [q.headers["Authorization"] for q in index.requests] == [authorization]
    (user.home / file).unlink()
    pair(f"! test -e ~/{file}")
