"""github.com in the lab, and a workspace that is a clone of its acme/app with an ssh remote."""

import re

from gateway_agent import TOKEN
from lab.registries import GitHost


def repository(owner, name, parent=None):
    facts = {"id": f"R_{owner}_{name}", "name": name, "owner": {"login": owner}, "parent": parent}
    facts |= {"viewerPermission": "WRITE", "hasIssuesEnabled": True}
    return facts | {"defaultBranchRef": {"name": "main"}}


def answer_graphql(request):
    """As much of GitHub's schema as `gh pr create` asks for. acme/app is a fork of upstream/app."""
    query, variables = request.json["query"], request.json.get("variables") or {}
    if "createPullRequest" in query:
        made = {"id": "PR_1", "url": "https://github.com/acme/app/pull/1"}
        return {"data": {"createPullRequest": {"pullRequest": made}}}
    if "pullRequests(" in query:
        return {"data": {"repository": {"pullRequests": {"nodes": []}}}}
    data = {"viewer": {"login": "acme"}} if re.search(r"viewer\s*{", query) else {}
    found = re.findall(r'(\w+): repository\(owner: "(\w+)", name: "(\w+)"', query)
    if "owner" in variables:
        found = [("repository", variables["owner"], variables["name"])]
    for key, owner, name in found:
        data[key] = repository(owner, name, repository("upstream", name))
    return {"data": data}


class GitHub:
    def __init__(self, user, net, lab):
        self.repos = GitHost(lab)
        (self.repos.directory / "acme").mkdir()
        for name in "acme/app", "acme/other":
            self.repos.add(name, {"README": "hello\n"})
            self.repos.git(name, "config", "receive.advertisePushOptions", "true")
        self.web = net.https("github.com", self.repos)
        self.api = net.https("api.github.com", answer_graphql)
        self._user, self._flags = user, ("-p", "github-push", f"--set=network.ca={lab.ca.file}")
        user.env["GITHUB_TOKEN"] = TOKEN
        bundle = user.tmp / "app.bundle"
        self.repos.git("acme/app", "bundle", "create", "-q", bundle, "HEAD", "main")
        identity = "-c", "user.name=a", "-c", "user.email=a@lab.test"
        user.host("git", "clone", "-q", *identity, bundle, ".", status=0)
        user.host("git", "remote", "set-url", "origin", "git@github.com:acme/app.git", status=0)

    def run(self, *flags, **options):
        return self._user.run(*self._flags, *flags, **options)

    def refs(self, name="acme/app"):
        """The subject of each ref's commit."""
        listed = self.repos.git(name, "for-each-ref", "--format=%(refname) %(subject)")
        return dict(line.split(" ", 1) for line in listed.splitlines())

    def pushes(self):
        return [r for r in self.web.requests if r.path.endswith("/git-receive-pack")]

    def mutations(self):
        return [r.json for r in self.api.requests if "mutation" in r.json["query"]]
