"""What it costs a file's rename that init sees it first, in case it is a folder's."""

from .harness import Figure


def measure(bench):
    probe = bench.lab.compile("tests/support/probes/renames.c", "-static")
    bench.user.write("a", "")

    def microseconds(setting):
        flags = ["--read", probe.parent, "--set", f"files.rename_folders={setting}"]
        count = str(bench.size(10_000, quick=10))
        return lambda: float(bench.user.run(*flags, "--", probe, "a", "b", count, status=0).stdout)

    ours, plain = bench.alternate(bench.size(9, quick=1), microseconds("yes"), microseconds("no"))
    yield Figure("rename a file", "us", ours, "rename_folders = no", plain, ("<=", 2))
