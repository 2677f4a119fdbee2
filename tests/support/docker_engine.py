"""`agentrun docker --socket`, with the real client and a plain one."""

import http.client
import json
import os
import socket
import threading
from collections import namedtuple

from lab import clients, images

Reply = namedtuple("Reply", "status headers body json")
CHANGING_USER = threading.Lock()
PASSWD = "root:x:0:0:root:/root:/bin/sh\nalice:x:1000:1000::/home/alice:/bin/sh\n"


def add_image(user, name="box", *entries, **settings):
    extras = [images.entry("etc/passwd", PASSWD), *images.program_entries("head stty")]
    images.add(user, name, *extras, *entries, **({"Cmd": ["sh"]} | settings))


class Engine:
    def __init__(self, lab, user, *flags):
        self.lab, self.user, self.socket = lab, user, user.tmp / "docker.sock"
        self.server = user.spawn("docker", *flags, "--socket", self.socket).wait_for("serving")
        user.env["DOCKER_HOST"] = f"unix://{self.socket}"

    def docker(self, *args, status=0, **options):
        return self.spawn(*args, **options).wait(status)

    def spawn(self, *args, **options):
        return self.user.host_spawn(clients.docker(self.lab, self.user), *args, **options)

    def connect(self):
        """Only its own user may, and the kernel notes who that was at the call."""
        client = socket.socket(socket.AF_UNIX)
        client.settimeout(60)
        with CHANGING_USER:
            own = os.geteuid()
            os.seteuid(self.user.uid if own == 0 else own)
            try:
                client.connect(str(self.socket))
            finally:
                os.seteuid(own)
        return client

    def api(self, method, path, body=None, status=None):
        connection = http.client.HTTPConnection("docker")
        connection.sock = self.connect()
        connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body)
        response = connection.getresponse()
        data = response.read()
        connection.close()
        assert status in (None, response.status), data
        is_json = data and response.headers["Content-Type"] == "application/json"
        return Reply(response.status, response.headers, data, is_json and json.loads(data))

    def create(self, name, *command, **config):
        config = {"Image": "box", "Cmd": command} | config
        return self.api("POST", f"/containers/create?name={name}", config, 201).json

    def start(self, name, *command, **config):
        self.create(name, *(command or ["sleep", "600"]), **config)
        self.api("POST", f"/containers/{name}/start", status=204)

    def inspect(self, name):
        return self.api("GET", f"/containers/{name}/json", status=200).json

    def wait(self, name):
        return self.api("POST", f"/containers/{name}/wait", status=200).json["StatusCode"]

    def logs(self, name, query=""):
        path = f"/containers/{name}/logs?stdout=1&stderr=1&{query}"
        return unframe(self.api("GET", path, status=200).body)

    def sh(self, name, script, **config):
        """What an exec prints. It must succeed."""
        config |= {"Cmd": ["sh", "-ec", script], "AttachStdout": True, "AttachStderr": True}
        job = self.api("POST", f"/containers/{name}/exec", config, 201).json["Id"]
        output = unframe(self.api("POST", f"/exec/{job}/start", {}, 200).body)
        assert self.api("GET", f"/exec/{job}/json").json["ExitCode"] == 0, output
        return output


def unframe(data):
    text = b""
    while data:
        end = 8 + int.from_bytes(data[4:8], "big")
        text, data = text + data[8:end], data[end:]
    return text.decode()
