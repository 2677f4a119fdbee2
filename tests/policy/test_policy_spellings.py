"""Values as people type them: each is read as it was meant, or refused with its fix."""

import pytest

SERVICE = "[service a]\nhost = a.test\n"
MODEL, MCP = SERVICE + "kind = openai\n", SERVICE + "kind = mcp\n"
SECRET = SERVICE + "secret = env:KEY\n"
MONITOR = "[monitor]\ncommand = ./watch\n"


@pytest.mark.parametrize(
    ("head", "typed", "shown"),
    [
        *((MODEL, f"tokens = {n}", "tokens = 2000000") for n in ("2M", "2000k", "2_000_000")),
        (MODEL, "tokens = 2,000,000", "tokens = 2000000"),
        (MONITOR, "approve = True", "approve = yes"),
        ("[network]\nwiden = yes\n", "widen = off", "widen = no"),
        (MONITOR, 'command = "/a b/c" -x "d"', r'command = "\"/a b/c\" -x \"d\""'),
        (MONITOR, 'command = "cd /a ; ./b"', 'command = "cd /a ; ./b"'),
        (SERVICE, "secret = ENV:Key", "secret = env:Key"),
        (SERVICE, "upstream = HTTP://Mirror.Test:81/V1", "upstream = http://mirror.test:81/V1"),
        (SERVICE, "allow = GET /a, * /b, /c", "allow = * /c"),
        (SECRET, "header = X-Key: a$b {secret}", 'header = "X-Key: a$b {secret}"'),
        (MCP, "tool = read to='a,b'", r'tool = "read to=\"a,b\""'),
    ],
)
def test_it_is_read_as_meant_and_printed_so_that_it_reads_again(user, head, typed, shown):
    printed = user.run("policy", "show", user.policy(head + typed), status=0).stdout
    assert shown in printed.splitlines()
    assert user.run("policy", "show", user.policy(printed), status=0).stdout == printed


@pytest.mark.parametrize(
    ("head", "typed", "fix"),
    [
        (SERVICE, "allow = GET /a, /b", "repeat the method"),
        (SERVICE, "allow = GET, POST /a", "GET POST /"),
        *(
            (MODEL, f"tokens = {n}", "whole number")
            for n in ("1,5M", "1,500M", "2.000", "20,00", "M", "-1", "1000000000000M")
        ),
        *(
            (SECRET, f"header = X-Key: {value}", "only {secret}")
            for value in ("${secret}", "{{secret}}", "{ secret }", "Bearer $KEY", "${env:KEY}")
        ),
        *(
            (MCP, f"tool = read {conditions}", "conditions")
            for conditions in ("a=1, b=2", "a=1,b=2", "a=1; b=2", "a==1", "a!=1", "a=\u201cb\u201d")
        ),
    ],
)
def test_what_would_be_misread_is_refused(user, head, typed, fix):
    error = user.run("policy", "check", user.policy(head + typed), status=125).stderr
    assert fix in error and f"policy.ini:{len(head.splitlines()) + 1}: " in error


@pytest.mark.parametrize(("segment", "warned"), [("{id}", True), (":id", True), ("*", False)])
def test_a_segment_from_an_api_reference_draws_a_warning(user, segment, warned):
    r = user.run("policy", "check", user.policy(f"{SERVICE}deny = /users/{segment}"), status=0)
    assert ("for any segment, write *" in r.stderr) == warned


@pytest.mark.parametrize(
    ("second", "status"),
    [('"allow = a.test"', 0), ("allow = a.test  ; the mirror", 0), ("allow = b.test ; a.test", 1)],
)
def test_an_exception_is_read_as_a_policy_is(user, second, status):
    wider = user.policy("[network]\nallow = a.test")
    text = f'[Exception]\nFIRST = default\nSecond = {second}\nreason = x\nexpires = "2999-01-01"'
    exceptions = user.write("known.ini", text)
    user.run("policy", "diff", "offline", wider, "--exceptions", exceptions, status=status)
