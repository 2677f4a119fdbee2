"""`graphql`: operations are judged by what they call."""

import json

import pytest

from gateway_agent import TOKEN
from github_host import GitHub
from lab import clients

CREATE = "mutation Any($input: CreatePullRequestInput!) { createPullRequest(input: $input) { a } }"
LOOK_UP = "query($owner: String!, $name: String!) { repository(owner: $owner, name: $name) { %s } }"


@pytest.fixture
def github(user, net, lab):
    return GitHub(user, net, lab)


def statuses(github, user, bodies, path="graphql"):
    for n, body in enumerate(bodies):
        user.write(f"{n}.json", body if isinstance(body, str) else json.dumps(body))
    post = f"curl -so /dev/null -w '%{{http_code}} ' -d @$n.json 'https://api.github.com/{path}'"
    script = f"for n in $(seq 0 {len(bodies) - 1}); do {post}; done"
    return [int(word) for word in github.run(sh=script, status=0).stdout.split()]


def look_up(name, fields="id name owner { login }"):
    return {"query": LOOK_UP % fields, "variables": {"owner": "acme", "name": name}}


def create(repository, query=CREATE):
    return {"query": query, "variables": {"input": {"repositoryId": repository}}}


def test_a_pull_request_goes_only_to_this_repository_or_its_parent(github, user):
    steps = [
        (look_up("app", "id: description name owner { login }"), 200),
        (create("R_acme_app"), 403),
        (look_up("other"), 200),
        (create("R_acme_other"), 403),
        (look_up("app"), 200),
        (create("R_acme_app"), 200),
        (create("R_upstream_app"), 200),
        (create("R_upstream_other"), 403),
        (create("R_acme_app", 'mutation { createPullRequest(input: {repositoryId: "x"}) }'), 403),
    ]
    assert statuses(github, user, [body for body, _ in steps]) == [status for _, status in steps]
    made = [mutation["variables"]["input"]["repositoryId"] for mutation in github.mutations()]
    assert made == ["R_acme_app", "R_upstream_app"]


def test_no_other_mutation_passes_however_it_is_dressed(github, user):
    merge = "mergePullRequest(input: $input) { a }"
    documents = [
        f"mutation createPullRequest {{ {merge} }}",
        f"mutation {{ createPullRequest: {merge} }}",
        f"mutation {{ createPullRequest(input: $input) {{ a }} {merge} }}",
        f"query A {{ a }} mutation B {{ {merge} }}",
        f"mutation {{ ...F }} fragment F on Mutation {{ {merge} }}",
        f"mutation {{ ... on Mutation {{ {merge} }} }}",
        f"{{ a }} # \rmutation {{ {merge} }}",
        f'{{ a(b: """ " """) }} mutation {{ {merge} }} # ") }}',
        f'{{ a(b: "\\\\") }} mutation {{ {merge} }} # ") }}',
        "subscription { a }",
        "{" * 100000,
    ]
    query = {"query": '# mutation\n{ search(query: "} mutation { x }") { a } }'}
    bodies = [create("R_acme_app", document) for document in documents]
    bodies += [[query], query | {"extensions": {}}, '{"query": "{ a }", "query": "{ b }"}']
    found = statuses(github, user, [look_up("app"), *bodies, query])
    assert found == [200, *[403] * len(bodies), 200]
    assert statuses(github, user, [query], "graphql?query=mutation") == [403]
    assert [request.json for request in github.api.requests] == [look_up("app"), query]
    assert github.api.requests[1].headers["Content-Type"].startswith("application/json")


@pytest.mark.slow
def test_the_real_gh_opens_a_pull_request_and_can_do_no_more(github, lab):
    tree = clients.unpacked(lab, "gh")
    script = f"""
        PATH=$PATH:{tree}/usr/bin
        git switch -qc agent/fix; git commit -q --allow-empty -m Fix; git push -qu origin HEAD
        gh pr create --title Fix --body 'It says "mutation {{ x }}"' || exit 9
        gh issue create --title Leak --body Leak
        gh api graphql -f query='mutation {{ mergePullRequest(input: {{}}) {{ a }} }}'
        gh api -X PUT repos/acme/app/pulls/1/merge
    """
    r = github.run("--read", tree, sh=script, status=1)
    assert r.stdout.startswith("https://github.com/acme/app/pull/1\n")
    assert "the mutation createIssue is not allowed" in r.stderr
    assert "the mutation mergePullRequest is not allowed" in r.stderr
    [made] = github.mutations()
    assert made["variables"]["input"]["headRefName"] == "agent/fix"
    assert {(q.method, q.path) for q in github.api.requests} == {("POST", "/graphql")}
    assert {q.headers["Authorization"] for q in github.api.requests} == {f"Bearer {TOKEN}"}
    assert github.refs()["refs/heads/agent/fix"] == "Fix"
