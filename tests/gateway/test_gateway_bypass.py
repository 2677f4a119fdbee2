"""A service's server by another road, under another policy, and past the gateway's limits."""

import json
import subprocess

import pytest

from gateway_agent import client, service
from model_cases import IMAGE, responses, said
from model_client import Models, call
from sandboxes import Sandbox

STATUS = "curl -sk -o /dev/null -w '%{http_code} '"


@pytest.mark.parametrize("wide", ["*", "203.0.113.0/24"])
def test_a_wider_allow_does_not_admit_the_address_of_a_service(user, net, lab, wide):
    api, other = net.https("api.test"), net.https("other.test")
    script = f"""
        {STATUS} https://api.test/private --resolve api.test:443:{api.address}
        {STATUS} https://{api.address}/private -H 'Host: api.test'
        {STATUS} https://api.test/private --resolve api.test:443:{other.address}
        {STATUS} https://other.test/fine --resolve other.test:443:{other.address}
        {STATUS} https://{other.address}/fine
    """
    r = user.run(*service(user, lab, "allow = /public"), "--allow", wide, sh=script)
    assert r.stdout == "000 000 000 200 200 " and api.connections == []
    assert [q.path for q in other.requests] == ["/fine"] * 2
    denials = r.events("connect", decision="deny")
    assert [e["reason"] for e in denials] == ["claimed", "claimed", "sni"]


def test_an_address_that_is_written_out_is_meant(user, net, lab):
    api = net.https("api.test", port=8443)
    flags = *service(user, lab), "--allow", f"{api.address}:8443"
    assert user.run(*flags, sh=f"{STATUS} https://{api.address}:8443").stdout == "200 "


def test_a_pinned_host_is_not_looked_up_to_find_its_address(user, net, lab):
    real = net.http("api.test")
    flags = *service(user, lab, "upstream = http://127.0.0.1:1"), "--allow", "*"
    r = user.run(*flags, sh=f"{STATUS} {real.address} -H 'Host: api.test'")
    assert r.stdout == "000 " and real.requests == [] and "api.test" not in net.resolver.names


def test_a_name_does_not_lead_round_a_service_at_an_address(user, net, lab):
    api = net.http("alias.test")
    flags = *service(user, lab, "allow = /public", host=api.address), "--allow", "*"
    r = user.run(*flags, sh=f"{STATUS} alias.test/private; {STATUS} {api.address}/public")
    assert r.stdout == "000 200 " and [q.path for q in api.requests] == ["/public"]


def test_a_body_that_ends_late_is_judged_by_the_policy_of_that_time(user, net):
    models = Models(user, net)
    box = Sandbox(user, "-p", models.policy("hosted = media", "allow = canary.test"))
    code = f"""
        body = {call(responses(said(IMAGE)))["body"].encode()!r}
        sock = socket.create_connection(("openai.test", 80))
        sock.sendall(b"POST /v1/responses HTTP/1.0\\r\\nContent-Length: %d\\r\\n\\r\\n" % len(body))
        print("begun", flush=True)
        input()
        sock.sendall(body)
        print(rest(sock).decode())
    """
    agent = box.spawn("python3", "-c", client(code), stdin=subprocess.PIPE).wait_for("begun")
    user.run("policy", "set", box.id, models.policy("hosted = media"), status=0)
    agent.send("\n")
    assert "[network] refuses" in agent.wait(0).stdout and not models.fetched


@pytest.mark.slow
def test_held_bodies_have_a_limit_in_all_which_frees_up_again(user, net):
    models = Models(user, net)
    models.provider = lambda _: {}
    code = f"""
        import select
        def status(sock):
            return until(sock, b"\\r\\n")[9:12].decode()
        def post(length):
            sock = socket.create_connection(("openai.test", 80))
            sock.sendall(b"POST /responses HTTP/1.0\\r\\nContent-Length: %d\\r\\n\\r\\n" % length)
            return sock
        socks, most = [post(64 << 20) for _ in range(9)], bytes(60 << 20)
        for sock in socks:
            sock.sendall(most)
        print(status(select.select(socks, [], [], 30)[0][0]))
        body = {json.dumps(responses()[2]).encode()!r}
        sock = post(len(body))
        sock.sendall(body)
        print(status(sock))
    """
    r = user.run("-p", models.policy(), py=client(code), status=0)
    assert r.stdout.split() == ["503", "200"] and len(models.requests) == 1
    assert len(r.events("http", reason="overload")) == 1


@pytest.mark.slow
def test_connections_have_a_limit_which_frees_up_again(user, net, lab):
    net.http("api.test")
    code = """
        from resource import RLIMIT_NOFILE, getrlimit, setrlimit
        setrlimit(RLIMIT_NOFILE, [getrlimit(RLIMIT_NOFILE)[1]] * 2)
        place = socket.gethostbyname("api.test"), 80
        def served():
            try:
                with socket.create_connection(place) as sock:
                    sock.sendall(head("GET /", "Connection: close"))
                    return b"hello" in rest(sock)
            except OSError:
                return False
        socks = [socket.create_connection(place) for _ in range(4096)]
        print(served())
        socks.pop().close()
        print(any(served() or time.sleep(0.05) for _ in range(200)))
    """
    r = user.run(*service(user, lab, "allow = /"), py=client(code), status=0)
    assert r.stdout.split() == ["False", "True"] and r.events("connect", reason="overload")


def test_policy_test_says_that_a_guard_has_the_last_word(user):
    url = "https://api.anthropic.com/v1/messages"
    assert "guard also judges" in user.run("policy", "test", "anthropic", "POST", url).stderr
    r = user.run("policy", "test", "anthropic", "POST", f"{url}/batches", status=1)
    assert r.stdout.endswith(": route\n")
