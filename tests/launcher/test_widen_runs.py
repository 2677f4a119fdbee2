"""network.widen = runs."""

import json

from sandboxes import Sandbox


def test_only_maps_to_runs_and_the_first_rules_can_be_gained(user):
    first = ["--allow", "good.test", "--set", "network.deny=*.bad.test"]
    box = Sandbox(user, *first, "--set", "network.widen=runs")

    def change(*flags, status=0):
        done = user.run("policy", "set", box.id, "offline", *flags, "--json", status=status)
        answer = json.loads(done.stdout)
        return answer.get("change") or answer["error"]

    assert change() == "narrower"
    assert change(*first, "--set", "network.map=db:* -> run:db") == "wider"
    for wider in "map=db:5432 -> 127.0.0.1", "allow=other.test", "widen=yes":
        assert "is wider" in change(*first, "--set", f"network.{wider}", status=125)
    assert box.stop()["widened"] is True
