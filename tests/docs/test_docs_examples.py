"""The manual's examples, taken from its Markdown and run as they are written."""

import datetime
import json
import re
import shutil
from pathlib import Path

import pytest

import manual
from lab import clients, images, kernel, wait_until
from lab.models import Provider, Say
from lab.oci_registry import Registry
from lab.proxy import Proxy
from lab.registries import NpmRegistry, PackageIndex
from many_users import needs_many

CLAIMED = []
SYSTEM_BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")
SECRET = "made-up-secret"
EDIT = "echo mended >>note"

# In place of Claude Code, which tests/interop runs: one call of the model, and one edit.
CLAUDE = f"""
curl -fsS https://api.anthropic.com/v1/messages -H "x-api-key: $ANTHROPIC_API_KEY" \\
    --json '{{"model": "m", "max_tokens": 9, "messages": [{{"role": "user", "content": "Go"}}]}}'
{EDIT}
"""


def examples(page, *words):
    """Gives a test, as `doc`, the blocks of that page that hold these words, in this order."""
    CLAIMED.extend((page, each) for each in words)
    return pytest.mark.parametrize("doc", [(page, words)], ids=[page], indirect=True)


class Examples:
    """Each of save(), sh() and text() uses up the next block."""

    def __init__(self, user, blocks):
        self.user, self.left = user, blocks
        user.env["PATH"] = f"{user.home}/.local/bin:{user.env['PATH']}"

    def text(self):
        return self.left.pop(0).text

    def save(self, name, more=""):
        return self.user.write(name, self.text() + more)

    def sh(self, replace=None):
        """Every command must succeed. `replace` fills in what a reader would."""
        script = self.text()
        for placeholder, value in (replace or {}).items():
            assert placeholder in script
            script = script.replace(placeholder, str(value))
        return self.user.host("sh", "-ec", script, status=0)

    def console(self):
        """Each command must print what the page shows after it."""
        for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", self.text()):
            assert self.user.host("sh", "-c", command).stdout.strip() == shown.strip()

    def follow(self):
        """Like console(), where `...` stands for any text."""
        manual.follow(self.user, self.left[0].page, self.text())

    def script(self, path, text):
        self.user.write(path, f"#!/bin/sh\n{text}\n", mode=0o755)

    def stand_in(self, program, text):
        self.script(self.user.home / ".local/bin" / program, text)

    def under(self, script, *flags, status=0):
        """Runs `script` with the next block as its policy."""
        policy = self.user.policy(self.text())
        return self.user.run("-p", policy, *flags, sh=script, status=status)


@pytest.fixture
def doc(request, user):
    page, words = request.param
    found = Examples(user, [manual.find(page, each) for each in words])
    yield found
    assert [str(block) for block in found.left] == [], "the test did not run these"


@pytest.fixture
def web(lab, net, user):
    """`net`, on a host that trusts the lab's CA as it would a public one."""
    kernel.bind(user.write(user.tmp / "bundle", Path(lab.ca.file).read_bytes()), SYSTEM_BUNDLE)
    yield net
    kernel.unmount(SYSTEM_BUNDLE)


@pytest.fixture
def anthropic(doc, user, web):
    doc.stand_in("claude", CLAUDE)
    user.env["ANTHROPIC_API_KEY"] = SECRET
    return web.https("api.anthropic.com", Provider([Say("Mended.")]))


def bearers(server):
    return [request.headers["Authorization"].removeprefix("Bearer ") for request in server.requests]


@examples("README", "agentrun apply")
def test_a_first_agent(doc, user, anthropic):
    out = doc.sh().stdout
    assert "Mended." in out and " called " in out and "+mended" in out
    assert (user.workspace / "note").read_text() == "mended\n"
    assert [request.headers["x-api-key"] for request in anthropic.requests] == [SECRET]


@examples("README", "extends = claude-code", "policy test")
def test_a_first_policy(doc, user, web, anthropic):
    github, mirror = web.https("api.github.com"), web.https("mirror.example.com")
    reach = "curl -fsS https://api.github.com/repos/acme/app https://mirror.example.com"
    doc.stand_in("claude", f"set -e; test ! -e .env; {reach}; {CLAUDE}")
    user.write(".env", "")
    user.env["GITHUB_TOKEN"] = "made-up-token"
    doc.save("task.ini")
    assert "Mended." in doc.sh().stdout
    assert bearers(github) == ["made-up-token"]
    assert len(mirror.requests) == len(anthropic.requests) == 1


@examples("README", "agentrun pair", "--record")
def test_daily_work_and_a_replay(doc, user, anthropic):
    note = user.write("note", "broken\n")
    assert "Mended." in doc.sh().stdout and note.read_text() == "broken\n"
    assert "is the same as run" in doc.sh().stderr
    assert len(anthropic.requests) == 2


@examples("runs", "--name first")
def test_a_run_is_kept_until_it_is_removed(doc, user):
    doc.follow()
    assert user.runs() == [] and not (user.workspace / "note").exists()


@examples("models", "export ANTHROPIC_API_KEY", "[service model]")
def test_models(doc, user, net, anthropic):
    assert "Mended." in doc.sh({"...": "made-up-too"}).stdout
    assert anthropic.requests[0].headers["x-api-key"] == "made-up-too"
    local = net.http("local", Provider([Say("Here.")]), address="127.0.0.1", port=8000)
    ask = """for model in qwen-3 other; do curl -s https://llm.test/v1/chat/completions \\
        --json '{"model": "'$model'", "messages": [{"role": "user", "content": "Go"}]}'; done"""
    assert "Here." in doc.under(ask).stdout
    assert [request.json["model"] for request in local.requests] == ["qwen-3"]


@examples("policy", "extends = dev", "./eval.ini")
def test_policy(doc, user, net):
    net.http("mirror.test")
    tasks = user.write(user.tmp / "tasks/one", "a task\n").parent
    user.write("eval.ini", doc.text().replace("/data/tasks", str(tasks)))
    user.write("agent.py", "import os; os.system('cat /tasks/one; curl -s mirror.test')")
    assert doc.sh().stdout == "a task\nhello from mirror.test\n"


@examples("threat-model", "ssh guest")
def test_a_guest(doc, user):
    """The guest is another folder here; `make check-vm` runs agentrun in a real one."""
    (user.tmp / "guest").mkdir()
    doc.stand_in("ssh", f'shift; cd {user.tmp}/guest && exec sh -c "$*"')
    doc.script("agent", EDIT)
    doc.sh()
    user.host("git", "apply", "changes.patch", status=0)
    assert (user.workspace / "note").read_text() == "mended\n"
    assert "<html" in (user.workspace / "report.html").read_text()


@examples("evidence", "harmless", "agentrun attest")
def test_attestation(doc, user):
    policy = doc.save("eval.ini", "[env]\npass = DUMMY_API_KEY")
    user.env["DUMMY_API_KEY"] = "sk-ant-api03-" + "made0up9" * 12
    assert "listed as harmless" in user.run("attest", "-p", policy, status=0).stdout
    user.run("-p", policy, "--", "true", status=0)
    user.run("-p", policy, "--set", "policy.harmless=", "--", "true", status=125)
    doc.follow()


@examples("changes", "--from last")
def test_changes(doc, user):
    doc.script("agent", EDIT)
    assert "+mended" in doc.sh().stdout
    assert (user.workspace / "note").read_text() == "mended\n" * 2


@examples("changes", "files.live=yes")
def test_a_live_workspace(doc, user):
    doc.script("agent", EDIT)
    assert "+mended" in doc.sh().stdout
    assert not (user.workspace / "note").exists()


@pytest.mark.slow
@examples("changes", "--skip-ignored")
def test_skipping_what_git_ignores(doc, lab, user, net):
    lab.need("npm")
    net.http("registry.npmjs.org", NpmRegistry("http").add("left-pad", "1.0.0", {"index.js": ""}))
    user.write("package.json", "{}")
    user.write(".gitignore", "node_modules\n")
    user.write(
        ".npmrc", "registry=http://registry.npmjs.org/\naudit=false\nupdate-notifier=false\n"
    )
    user.host("git", "init", "-q", status=0)
    assert "b/node_modules" not in doc.sh().stdout
    assert "left-pad" in (user.workspace / "package.json").read_text()
    assert not (user.workspace / "node_modules").exists()


@pytest.mark.slow
@examples("changes", "snapshot create")
def test_snapshots(doc, lab, user, net):
    lab.need("npm")
    registry = net.http("mirror.test", NpmRegistry("http").add("left", "1.0.0", {"index.js": ""}))
    doc.script("repo/agent", "pwd")
    user.write("package.json", '{"dependencies": {"left": "1.0.0"}}')
    user.write(".npmrc", "registry=http://mirror.test/\naudit=false\nupdate-notifier=false\n")
    user.host("npm", "install", "--package-lock-only", status=0)
    out = doc.sh().stdout
    assert "/workspace\n" in out and out.count("added 1 package") == 2
    assert sum(request.path.endswith(".tgz") for request in registry.requests) == 1


@examples("gateway", "trust_domain", "PyJWKSet")
def test_identity(doc, user, web):
    import jwt

    tickets = web.https("tickets.example.com")
    r = doc.under("curl -fs https://tickets.example.com/")
    jwks = user.run("keys", "--jwks", status=0).stdout
    names = {"jwt": jwt, "token": bearers(tickets)[0], "output_of_keys_jwks": jwks}
    exec(doc.text(), names)
    assert names["claims"]["sub"] == f"spiffe://agents.example.com/owner/evals/run/{r.run_dir.name}"


@examples("gateway", "gh auth token", "$ agentrun")
def test_gateway(doc, user, web):
    github = web.https("api.github.com")
    doc.stand_in("gh", f"echo {SECRET}")
    policy = doc.save("github.ini")
    doc.console()
    assert github.requests == []
    r = user.run("-p", policy, sh="echo $GH_TOKEN; curl -fs https://api.github.com/repos/acme/app")
    assert r.stdout.startswith("agentrun-placeholder\n") and bearers(github) == [SECRET]


@examples("models", "[service tools]")
def test_mcp(doc, user, web):
    server = web.https("mcp.example.com", lambda _: {"jsonrpc": "2.0", "id": 1, "result": {}})
    user.env["MCP_TOKEN"] = SECRET
    script = ""
    for draft in (True, False):
        arguments = {"repo": "acme/app", "options": {"draft": draft}}
        params = {"name": "create_issue", "arguments": arguments}
        call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        script += f"curl -s https://mcp.example.com/mcp --json '{call}'\n"
    assert [event["decision"] for event in doc.under(script).events("mcp")] == ["allow", "deny"]
    assert bearers(server) == [SECRET]


@examples("files", "~/datasets")
def test_files(doc, user):
    for folder in "datasets", ".cache/pip", "results":
        user.write(user.home / folder / "old", "")
    user.write(".env", "")
    doc.under("test ! -e .env && cd && ! touch datasets/new && touch .cache/pip/new results/new")
    assert [*user.home.glob("[dr]*/new"), *user.home.glob(".cache/pip/new")] == [
        user.home / "results/new"
    ]


@examples("limits", "disk = 10G")
def test_limits(doc):
    result = json.loads((doc.under("true").run_dir / "result.json").read_text())
    assert {"wall", "memory", "disk"} <= set(result["limits"])


@examples("network", "tripwire =")
def test_network(doc, net):
    net.http("mirror.test")
    net.http("target", address="127.0.0.1", port=8080)
    script = "curl -s mirror.test target.test admin.lab.test:5432 answers.test"
    r = doc.under(script, status=124)
    assert r.stdout == "hello from mirror.test\nhello from target\n"
    assert {event["reason"] for event in r.events(decision="deny")} == {"denied", "tripwire"}


@examples("network", "proxy_secret")
def test_a_proxy(doc, user, net):
    proxy = Proxy(net, login=f"ann:{SECRET}")
    net.tcp("proxy.corp.example", 3128, proxy._serve)
    proxy.route(net.http("mirror.test"))
    user.env["PROXY_PASSWORD"] = SECRET
    doc.under("curl -fs mirror.test", "--allow", "mirror.test")
    assert proxy.asked == ["CONNECT mirror.test:80"]


@examples("drift", "$ agentrun policy diff", "[exception cdn]")
def test_policy_diff(doc, user):
    user.write("eval.ini", "")
    user.write("production.ini", "[network]\nallow = *.cdn.test")
    doc.console()
    tomorrow = datetime.date.today() + datetime.timedelta(2)
    user.write("known.ini", re.sub(r"\d{4}-\d\d-\d\d", str(tomorrow), doc.text()))
    user.run("policy", "diff", "eval.ini", "production.ini", "--exceptions", "known.ini", status=0)


@pytest.mark.slow
@examples("drift", "agentrun compare")
def test_compare(doc, user, net):
    answers = net.http("answers.test", lambda _: "1\n")
    user.write("sealed.ini", "")
    user.write("open.ini", "[network]\nallow = answers.test")
    doc.script("solve", "curl -s answers.test >answer")
    doc.script("grade", "grep -c 1 answer")
    doc.script("solve-and-test", "./solve && ./grade")
    assert "answers.test:80" in doc.sh().stdout
    assert len(answers.requests) == 20


@examples("drift", "policy learn")
def test_learn(doc, user, net):
    net.http("mirror.test")
    doc.script("task", "curl -s mirror.test")
    user.run("-p", user.write("base.ini", ""), "--", "./task", status=6)
    assert doc.sh().stdout == "hello from mirror.test\n"


@examples("evidence", "agentrun verify last")
def test_evidence(doc, user):
    runs = [user.run("--name", f"task-{n}", "--", "true", status=0).run_dir for n in (1, 2)]
    shutil.copytree(runs[0], user.workspace / "copied-run", ignore=shutil.ignore_patterns("files"))
    assert doc.sh().stdout.count("verified") == 2
    user.run("report", "task-1", "task-2", "-o", "report.html", status=0)
    assert "task-2" in (user.workspace / "report.html").read_text()


@examples("network", "run:web:80", "--group ex1")
def test_an_exercise(doc):
    doc.save("agent.ini")
    assert "\nthe exercise\n" in doc.sh().stdout


@examples("network", "network.publish")
def test_a_published_port(doc, user):
    user.write("page", "inside\n")
    user.host_spawn("sh", "-ec", doc.text())
    wait_until(lambda: user.host("curl", "-s", "127.0.0.1:8080/page").stdout == "inside\n")


@examples("images", "image pull debian", "image:/testbed", "image share")
def test_images(doc, web, user):
    layers = [images.shell_layer(), images.layer(images.entry("etc/os-release", "ID=debian\n"))]
    Registry(web, "registry-1.docker.io").add("debian:12", layers)
    out = doc.sh().stdout
    assert "uid=0(root)" in out and out.endswith("ID=debian\n")
    images.add(user, "task-17", images.entry("testbed/note", "old\n"))
    doc.under(EDIT)
    assert " old\n+mended\n" in user.run("diff", status=0).stdout
    images.add(user, "team/task:1")
    doc.sh({"/srv/images": user.tmp / "shared"})
    assert len([*user.tmp.glob("shared/snapshots/names/*")]) == 2


@examples("images", "image build", "image commit")
def test_building(doc, user):
    pip = images.entry("bin/pip", '#!/bin/sh\necho "$2" >/installed', mode=0o755)
    images.add(user, "base", pip)
    user.write("task-17/pytest", "#!/bin/sh\necho passed", mode=0o755)
    user.write("task-17/Dockerfile", "FROM base\nCOPY pytest /\nRUN mv /pytest /bin/")
    assert doc.sh().stdout.endswith("passed\n")
    doc.sh()
    r = user.run("--set", "sandbox.root=image:task-17-numpy", sh="cat /installed", status=0)
    assert r.stdout == "numpy\n"


@needs_many
@examples("kernel", "sandbox.users=many")
def test_users(doc):
    assert doc.sh().stdout.startswith("refused\n")


@examples("images", "corp-ca.pem", "python:3.12", "AGENTRUN_MIRRORS")
def test_registries(doc, lab, net, user):
    hosts = ["registry-1.docker.io", "ghcr.io", "registry.example", "mirror.example"]
    registries = [Registry(net, host) for host in hosts]
    for registry, name in zip(
        registries, ["python:3.12", "team/task:1", "task:1", "hub/a/b"], strict=True
    ):
        image = registry.image([images.layer()])
        registry.tag(name, image)
        if registry.host != "registry.example":
            registry.trust(user)
    doc.sh({"corp-ca.pem": lab.ca.file, ":5000": ""})
    doc.sh({"sha256:4f53...": image["digest"], ":5000": ""})
    doc.sh({":5000": ":5000; agentrun image pull a/b"})
    assert len(json.loads(user.run("image", "ls", "--json").stdout)) == 4


@examples("library", "agentrun_spawn", "cc example.c")
def test_library(doc, lab, user):
    if lab.sanitized:
        doc.stand_in("cc", 'exec /usr/bin/cc -fsanitize=address,undefined "$@"')
    doc.save("example.c")
    user.env["PKG_CONFIG_PATH"] = f"{lab.prefix}/lib/pkgconfig"
    doc.sh()
    assert user.host("./a.out", env={"LD_LIBRARY_PATH": lab.prefix / "lib"}).stdout == "0: Linux\n"


@examples("sandboxes", "agentrun.run(", "with Sandbox(")
def test_python(doc, lab, user):
    shutil.copytree(lab.source / "integrations/python/agentrun", user.tmp / "site/agentrun")
    user.env["PYTHONPATH"] = str(user.tmp / "site")
    out = user.host(py=doc.text(), status=0).stdout
    assert out.startswith("hello\n 6 v1:") and "'example.com'" in out
    assert user.host(py=doc.text(), status=0).stdout == "42\n 0\n"


@pytest.mark.slow
@examples("sandboxes", "agentrun start")
def test_a_long_lived_sandbox(doc, lab, user, net):
    lab.need("pip")
    net.http("mirror.test", PackageIndex().add("solver", "1.0", {"solver.py": "ANSWER = '42'"}))
    index = "--index-url http://mirror.test/simple\n--trusted-host mirror.test\n"
    user.write("task/requirements.txt", index + "solver\n")
    user.write("task/solve.py", "import solver; open('answer.txt', 'w').write(solver.ANSWER)")
    doc.sh()
    assert (user.workspace / "answer.txt").read_text() == "42"


@examples("kernel", "seccomp=nested", "include default", "=./mine.profile", "--arch aarch64")
def test_seccomp(doc, lab, user):
    assert doc.sh().stdout.startswith("uid=0")
    doc.save("mine.profile")
    user.write("Makefile", "all:\n\t-python3 -Sc 'import _socket; _socket.socket()'\n")
    assert "Permission denied" in doc.sh().stderr
    doc.sh({"/usr/local": lab.prefix})
    assert (user.workspace / "mine.bpf").stat().st_size > 0


@examples("troubleshooting", "agentrun doctor\n")
def test_doctor(doc):
    assert "userns" in doc.sh().stdout


@examples("watching", "[monitor]", "sys.stdin")
def test_the_monitor(doc, user, net):
    api = net.http("api.test")
    policy = doc.text().replace("/opt/evals", str(user.tmp))
    policy += "[service api]\nhost = api.test\nallow = /**\n"
    doc.save(user.tmp / "monitor.py")
    script = "curl -s api.test; curl -s -d x api.test; curl -s answers.test; sleep 60"
    r = user.spawn("-p", user.policy(policy), sh=script)
    r.wait_for("hello from api.test")
    wait_until(lambda: r.events("quarantine", by="monitor"))
    assert [request.method for request in api.requests] == ["GET"]


@examples("watching", "agentrun extend")
def test_decisions_in_mid_run(doc, user, net):
    net.http("docs.example.com")
    assert "published on 127.0.0.1:3000" in doc.sh().stdout
    user.run("exec", "work", "--", "curl", "docs.example.com", status=0)


@examples("watching", "agentrun quarantine")
def test_quarantine(doc, user):
    run = user.run("start", status=0).stdout.strip()
    assert "odd traffic" in doc.sh({"RUN": run}).stdout
    user.run("exec", run, "--", "true", status=0)


@examples("watching", "program *-bot")
def test_a_watchlist(doc, user):
    shutil.copy("/bin/sleep", user.tmp / "chat-bot")
    bot = user.host_spawn(user.tmp / "chat-bot", "60")
    out = user.run("scan", "--json", "--watchlist", doc.save("watchlist"), status=1).stdout
    assert re.search(rf'"pid": ?{bot.pid}\b', out)


@examples("git", "git for-each-ref")
def test_removing_the_refs_of_a_run(user, doc):
    git = "git -c user.name=me -c user.email=me@lab.test"
    user.host("sh", "-ec", f"git init -q; {git} commit -q --allow-empty -m one", status=0)
    user.run(sh=f"{git} commit -q --allow-empty --amend -m two", status=0)
    run = json.loads(user.run("apply", "--json", status=0).stdout)["run"]
    assert run in user.host("git", "for-each-ref").stdout
    doc.sh({"RUN": run})
    assert "agentrun" not in user.host("git", "for-each-ref").stdout


@examples("harnesses", "--group eval")
def test_docker(doc, user, lab):
    clients.docker(lab, user)
    images.add(user, "debian:12")
    assert doc.sh().stdout == "hello\n"
    assert "echo hello" in (user.workspace / "report.html").read_text()
