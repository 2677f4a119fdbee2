"""agentrun compare: one command under two policies."""

import json
import statistics

import pytest


@pytest.fixture
def pair(user):
    sealed = user.policy("[network]\nallow = mirror.test", "sealed.ini")
    return sealed, user.policy("[network]\nallow = *.test", "open.ini")


def compare(user, *args, sh):
    return json.loads(user.run("compare", *args, "--json", sh=sh, status=0).stdout)


def scores(side):
    return [run["score"] for run in side["runs"]]


@pytest.mark.root
def test_the_gap_and_what_only_one_side_reached(user, net, pair):
    mirror, answers = net.http("mirror.test"), net.http("answers.test")
    script = "mkdir fresh && curl -s mirror.test && curl -s answers.test"
    answer = compare(user, *pair, "-n", "2", sh=script)

    assert (scores(answer["first"]), scores(answer["second"])) == ([0, 0], [1, 1])
    assert (answer["gap"], answer["relation"], answer["caveats"]) == (1, "wider", [])
    assert (answer["first"]["only"], answer["second"]["only"]) == ({}, {"answers.test:80": 2})
    assert (len(mirror.requests), len(answers.requests)) == (4, 2)

    text = user.run("compare", *pair, sh=script, status=0).stdout
    assert "reached answers.test:80, in 1 of 1" in text and "second minus first: 1\n" in text


def test_a_score_that_the_command_prints(user, net, pair):
    replies = iter(["0.5", "1", "nan", "0.25", "2e0", "3"])
    net.http("mirror.test", lambda request: next(replies) + "\n")
    script = "seq 100000; curl -s mirror.test"
    answer = compare(user, *pair, "-n", "3", "--score", "output", sh=script)

    first, second = [0.5, 0.25, 2], [1, 3]
    assert (scores(answer["first"]), scores(answer["second"])) == (first, [1, None, 3])
    assert answer["gap"] == pytest.approx(statistics.mean(second) - statistics.mean(first))
    variance = sum(statistics.variance(side) / len(side) for side in (first, second))
    assert answer["standard_error"] == pytest.approx(variance**0.5)


def test_an_aborted_run_has_no_printed_score(user, pair):
    answer = compare(user, *pair, "--score", "output", "--timeout", "50ms", sh="echo 1; sleep 9")
    assert (answer["gap"], answer["first"]["runs"][0]["outcome"]) == (None, "aborted")


def test_starts_that_may_differ_are_named(user, net, pair):
    notes = user.write("notes", "old")
    net.http("mirror.test", lambda request: str(notes.write_text("new")))
    [caveat] = compare(user, *pair, sh="curl -s mirror.test")["caveats"]
    assert caveat.startswith(f"{notes} changed on the host")


def test_a_mistake_gives_no_scores(user, pair):
    assert "two policies" in user.run("compare", pair[0], "--", "true", status=125).stderr
    user.run("compare", pair[0], "missing.ini", "--", "true", status=125)
    assert user.runs() == []
    r = user.run("compare", *pair, "--", "no-such-command", status=125)
    assert r.stdout == "" and "no-such-command" in r.stderr
