"""What every way of installing must be able to do. Between them, the jobs use each program."""

from lab import authority, images  # noqa: F401 (too late to import once the checkout is hidden)
from lab.oci_registry import Registry

CONTAINER = """
import http.client, json, os, socket, sys

def post(path, body=None):
    api = http.client.HTTPConnection("docker")
    api.sock = socket.socket(socket.AF_UNIX)
    api.sock.connect(os.environ["DOCKER_HOST"].removeprefix("unix://"))
    api.request("POST", "/containers/" + path, body and json.dumps(body))
    return api.getresponse().read()

post("create?name=box", {"Image": sys.argv[1], "Cmd": ["sh", "-c", "exit 7"]})
post("box/start")
print(json.loads(post("box/wait"))["StatusCode"])
"""
SERVICE = """
[service api]
host = api.test
allow = GET /**
secret = env:TOKEN
header = Authorization: Bearer {secret}
"""
GET = "from urllib.request import urlopen; print(urlopen('https://api.test/').read().decode())"


def check_files(lab, prefix):
    """The build is laid out as the installed tree, so nothing of it may be missing."""
    for folder in "bin", "libexec/agentrun", "share/agentrun":
        for path in (lab.build / folder).rglob("*"):
            assert (prefix / path.relative_to(lab.build)).exists()


def check_jobs(lab, user, net, prefix, host=None):
    """`host` runs a command as the user."""
    host = host or user.host

    def agentrun(*args, **options):
        return host(prefix / "bin/agentrun", *args, status=0, **options)

    layers = [images.shell_layer(), images.layer(images.entry("app/answer", "wrong\n"))]
    base = Registry(net).add("team/task:1", layers)
    user.write("Dockerfile", f"FROM {base}\nRUN echo built >/built\n")
    agentrun("image", "build", "-t", "task", ".")
    task = "[sandbox]\nroot = image:task\nuser = root\n[files]\nworkspace = image:/app\n"
    agentrun("-p", user.policy(task), "--", "sh", "-c", "cat /built >answer")
    assert "-wrong\n+built\n" in agentrun("diff", "last").stdout
    agentrun("verify", "last")
    assert "<html" in agentrun("report", "-o", "-").stdout

    api = net.https("api.test")
    trusted = user.write(user.tmp / "ca.pem", lab.ca.file.read_text())
    service = user.policy(f"[network]\nca = {trusted}\n{SERVICE}")
    agentrun("-p", service, "--", "python3", "-c", GET, env={"TOKEN": "made-up-token"})
    assert [request.headers["Authorization"] for request in api.requests] == [
        "Bearer made-up-token"
    ]

    agentrun("pair", "--", "true")
    agentrun("pair", "--", "touch", "new", env={"ANTHROPIC_API_KEY": "made-up-key-0123456789"})
    assert (user.workspace / "new").exists()
    agentrun("undo")
    assert not (user.workspace / "new").exists()
    assert "not by hand" in host(prefix / "libexec/agentrun/agentrun-token", status=125).stderr

    agentrun("docker", "--", "true")
    assert agentrun("docker", "--", "python3", "-c", CONTAINER, "task").stdout == "7\n"
