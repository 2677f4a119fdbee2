"""A long-lived sandbox, driven by the command line."""

import json


class Sandbox:
    def __init__(self, user, *options, run=None, **more):
        self.user = user
        self.id = run or user.run("start", *options, status=0, **more).stdout.strip()
        self.directory = user.state / "runs" / self.id

    def exec(self, *args, **options):
        return self.user.run("exec", self.id, *args, **options)

    def spawn(self, *args, **options):
        return self.user.spawn("exec", self.id, *args, **options)

    def job_result(self, *args, **options):
        path = self.user.tmp / "job.json"
        self.exec("--result", path, *args, **options)
        return json.loads(path.read_text())

    def has_process(self, pattern):
        return self.exec("--", "pgrep", "-f", pattern).returncode == 0

    def stop(self, *options):
        result = json.loads(self.user.run("stop", "--json", self.id, *options, status=0).stdout)
        log = self.directory / "output.log"
        assert not log.exists() or "Sanitizer" not in log.read_text(errors="replace")
        return result

    def status(self):
        return json.loads(self.user.run("ps", "--json", self.id, status=0).stdout)

    def events(self, kind):
        lines = (self.directory / "audit.jsonl").read_text().split("\n")[:-1]
        return [event for event in map(json.loads, lines) if event["event"] == kind]
