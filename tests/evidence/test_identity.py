"""Identity tokens, as PyJWT and the spiffe package see them, and the keys that sign them."""

import json
import shutil
import subprocess
from os.path import relpath

import jwt
import pytest
from spiffe import JwtBundle, JwtSvid, TrustDomain
from spiffe.svid.errors import InvalidTokenError

from lab import Response

ONE_SERVICE = "[service a]\nhost = a.test\nallow = GET /\nheader = X-Agent: {identity}\n"


@pytest.fixture
def mint(user, net, lab):
    """Calls two services twice each; returns the run and the token that each one got."""
    servers = [
        net.https(name, lambda r: r.headers["Authorization"]) for name in ("a.test", "b.test")
    ]

    def run(*flags):
        policy = f"[policy]\nowner = evals\n[network]\nca = {lab.ca.file}\n" + "".join(
            f"[service {name}]\nhost = {name}.test\nallow = GET /\n"
            "header = Authorization: Bearer {identity}\n"
            for name in "ab"
        )
        script = "curl -fsS https://a.test https://b.test; curl -fsS https://a.test https://b.test"
        done = user.run("-p", user.policy(policy), *flags, sh=script, status=0)
        pairs = [{r.headers["Authorization"] for r in server.requests[-2:]} for server in servers]
        assert [len(pair) for pair in pairs] == [1, 1]
        return done, *(pair.pop().removeprefix("Bearer ") for pair in pairs)

    return run


def jwks(user, flag="--jwks"):
    return user.run("keys", flag, status=0).stdout


def verify(token, keys, audience):
    key = jwt.PyJWKSet.from_json(keys)[jwt.get_unverified_header(token)["kid"]]
    return jwt.decode(token, key, algorithms=["ES256"], audience=audience)


@pytest.mark.root
def test_pyjwt_accepts_a_token_for_its_own_service_alone(user, mint):
    keys = jwks(user)  # as a destination is set up: before any run
    run, a, b = mint()
    claims = verify(a, keys, "a.test")
    assert claims["sub"] == f"spiffe://agentrun.local/owner/evals/run/{run.result['run']}"
    assert claims["egress_hash"] == run.result["egress_hash"]
    assert claims["exp"] - claims["iat"] == 300
    assert verify(b, keys, "b.test")["jti"] != claims["jti"]
    with pytest.raises(jwt.InvalidAudienceError):
        verify(a, keys, "b.test")
    with pytest.raises(jwt.InvalidSignatureError):
        verify(a.rpartition(".")[0] + "." + b.rpartition(".")[2], keys, "a.test")

    first, _ = run.events("token")
    assert all(first[key] == claims[key] for key in ("sub", "aud", "jti", "exp", "service"))
    assert first["kid"] == json.loads(keys)["keys"][0]["kid"]
    seen = run.stdout + (run.run_dir / "audit.jsonl").read_text()
    assert "Bearer" in run.stdout and a.rpartition(".")[2] not in seen


@pytest.mark.parametrize("flag", ["--jwks", "--spiffe"])
def test_spiffe_accepts_it_whatever_the_owner_is_called(user, mint, flag):
    settings = ("policy.owner=.Ann / ü", "policy.trust_domain=lab.test", "service.b.audience=sts")
    run, a, b = mint(*(word for setting in settings for word in ("--set", setting)))
    bundle = JwtBundle.parse(TrustDomain("lab.test"), jwks(user, flag).encode())
    svid = JwtSvid.parse_and_validate(a, bundle, {"a.test"})
    assert svid.spiffe_id.path == f"/owner/_2EAnn_20_2F_20_C3_BC/run/{run.result['run']}"
    assert JwtSvid.parse_and_validate(b, bundle, {"sts"}).spiffe_id == svid.spiffe_id
    with pytest.raises(InvalidTokenError):
        JwtSvid.parse_and_validate(a, bundle, {"b.test"})


def test_a_token_is_replaced_before_it_expires_and_by_the_key_in_use(user, net, lab):
    later = user.write(user.tmp / "later", "")

    def answer(request):
        if len(server.requests) == 2:
            later.write_bytes(bytes(239))
            user.run("keys", "rotate", status=0)
        return Response("", status=401 if len(server.requests) <= 2 else 200)

    server = net.https("a.test", answer)
    env = {
        "LD_PRELOAD": lab.compile("tests/support/probes/later.c", "-shared", "-fPIC"),
        "LATER": later,
        "ASAN_OPTIONS": user.env.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
    }
    flags = ("-p", user.policy(ONE_SERVICE), "--set", f"network.ca={lab.ca.file}")
    script = "get() { curl -sS https://a.test; }; get; get; get; sleep 1.1; get"
    run = user.run(*flags, sh=script, env=env, status=0)
    first, second, _, last = (request.headers["X-Agent"] for request in server.requests)
    assert first == second != last
    old, new = run.events("token")
    assert new["exp"] - old["exp"] >= 240 and new["kid"] != old["kid"]


def test_the_signer_loads_no_library_that_the_agent_wrote(user, net, lab):
    server = net.https("a.test")
    flags = ("-p", user.policy(ONE_SERVICE), "--set", f"network.ca={lab.ca.file}")
    # An empty entry is the working directory, and a relative state directory starts from there.
    env = {"LD_LIBRARY_PATH": "/opt/lib:", "AGENTRUN_HOME": relpath(user.state, user.workspace)}
    script = "echo no library >libc.so.6; curl -fsS https://a.test"
    user.run(*flags, "--set", "files.live=yes", sh=script, env=env, status=0)
    assert verify(server.requests[0].headers["X-Agent"], jwks(user), "a.test")
    assert "libc.so.6" in user.host("/bin/true", env=env, status=127).stderr


def test_a_token_follows_a_new_policy(user, net, lab):
    server = net.https("a.test")
    flags = ("-p", user.policy(ONE_SERVICE), "--set", f"network.ca={lab.ca.file}")
    run = user.run("start", *flags, status=0).stdout.strip()
    for line in "", "deny = GET /x", "deny = GET /x\naudience = other":
        user.run("policy", "set", run, user.policy(ONE_SERVICE + line, "next.ini"), status=0)
        user.run("exec", run, sh="curl -fsS https://a.test", status=0)
    user.run("stop", run)
    first, narrower, last = (
        verify(request.headers["X-Agent"], jwks(user), audience)
        for request, audience in zip(server.requests, ["a.test", "a.test", "other"], strict=True)
    )
    assert first["egress_hash"] != narrower["egress_hash"] == last["egress_hash"]


def test_a_retired_key_verifies_until_it_is_pruned(user):
    def sign():
        return user.run("keys", "sign", input='{"aud": "x"}', status=0).stdout.strip()

    old = sign()
    assert "retired" in user.run("keys", "rotate", status=0).stdout
    new = sign()
    assert verify(old, jwks(user), "x") == verify(new, jwks(user), "x")
    listed = json.loads(user.run("keys", "prune", "--json", status=0).stdout)["keys"]
    assert [key["purpose"] for key in listed] == ["identity", "record"]
    assert listed[0]["id"] == jwt.get_unverified_header(new)["kid"]
    with pytest.raises(KeyError):
        verify(old, jwks(user), "x")


def test_a_stored_key_keeps_its_public_half(user, lab):
    fixture = lab.source / "tests/fixtures/keys"
    user.run("keys", status=0)
    shutil.copyfile(fixture / "identity.1.json", user.state / "keys/identity.1.json")
    assert json.loads(jwks(user)) == json.loads((fixture / "jwks.json").read_text())


def test_with_a_damaged_key_no_request_goes_out(user, net, lab):
    server = net.https("a.test")
    user.run("keys", status=0)
    (user.state / "keys/identity.1.json").write_text("{")
    flags = ("-p", user.policy(ONE_SERVICE), "--set", f"network.ca={lab.ca.file}")
    run = user.run(*flags, sh="curl -fsS https://a.test", status=22)
    assert server.requests == [] and "agentrun keys" in run.events("credential")[0]["error"]
    assert "identity.1.json" in user.run("keys", status=125).stderr


@pytest.mark.parametrize("words", ["spin", "rotate other", "sign record", "sign", "--jwk5"])
def test_misuse(user, words):
    assert user.run("keys", *words.split(), status=125).stdout == ""


def test_a_launch_loads_no_openssl(lab):
    for program in lab.agentrun, lab.prefix / "libexec/agentrun/agentrun-router":
        libraries = subprocess.check_output(["ldd", program], text=True)
        assert "libc.so" in libraries and "libcrypto" not in libraries
