"""Headless Firefox, with a new profile, trusts the run's CA and the policy's."""

import pytest

from lab import Response, clients

pytestmark = pytest.mark.interop

PAGE = '<!DOCTYPE html><img src="https://direct.test/picture">'


def test_it_trusts_a_service_and_the_policys_ca(user, net, lab):
    folder = clients.unpacked(lab, "firefox") / "usr"
    page = Response(PAGE, headers={"Content-Type": "text/html"})
    site, direct = net.https("site.test", lambda _: page), net.https("direct.test")
    policy = user.policy(f"""
        [network]
        allow = direct.test
        ca = {lab.ca.file}
        [service site]
        host = site.test
        allow = GET /**
    """)
    command = [folder / "lib/firefox-esr/firefox-esr", "--headless", "--screenshot"]
    [libraries] = folder.glob("lib/*-linux-gnu")
    flags = ["-p", policy, "--read", folder, "--env", f"LD_LIBRARY_PATH={libraries}"]
    user.run(*flags, "--", *command, "https://site.test/", status=0, timeout=120)
    assert "/" in [request.path for request in site.requests]
    assert [request.path for request in direct.requests] == ["/picture"]
