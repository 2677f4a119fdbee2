"""Networks. tests/interop has more, with Compose and real servers."""

REACHES = "if bash -c ': < /dev/tcp/{}' 2>/dev/null; then echo yes; else echo no; fi"


def test_an_internal_network_has_its_peers_and_no_way_out(serve, user, net):
    far = net.tcp("far.test", 7)
    engine = serve("--allow", "far.test:7")
    engine.api("POST", "/networks/create", {"Name": "inner", "Internal": True}, 201)
    engine.start("inside", HostConfig={"NetworkMode": "inner"})
    engine.start("offline", HostConfig={"NetworkMode": "none"})
    for name in "inside", "offline":
        assert engine.sh(name, REACHES.format("far.test/7")) == "no\n"
    assert far.connections == [] and "far.test" not in net.resolver.names

    endpoints = {"inner": {"Aliases": ["acme.test"]}, "bridge": {}}
    engine.start("both", NetworkingConfig={"EndpointsConfig": endpoints})
    assert engine.sh("both", REACHES.format("far.test/7")) == "yes\n"
    engine.sh("inside", REACHES.format("acme.test/9"))
    assert any('"upstream":"run:both' in (run / "audit.jsonl").read_text() for run in user.runs())

    refused = engine.api("POST", "/networks/bridge/connect", {"Container": "inside"}, 403)
    assert "before it starts" in refused.json["message"]
    engine.api("POST", "/networks/bridge/disconnect", {"Container": "both"}, 200)
    assert engine.sh("both", REACHES.format("far.test/7")) == "no\n"
    assert len(far.connections) == 1


def test_what_is_refused(engine):
    engine.api("POST", "/networks/create", {"Name": "lan", "Driver": "macvlan"}, 403)
    engine.create("one", "true")
    engine.api("POST", "/networks/host/connect", {"Container": "one"}, 403)
    body = {"Image": "box", "HostConfig": {"NetworkMode": "container:one"}}
    engine.api("POST", "/containers/create", body, 403)
    bind = {"Name": "root", "DriverOpts": {"type": "none", "o": "bind", "device": "/"}}
    engine.api("POST", "/volumes/create", bind, 403)
