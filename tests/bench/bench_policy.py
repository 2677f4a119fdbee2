"""How the time of `policy diff` grows with the number of rules, of each kind."""

import time

from .harness import Figure

SERVICE = "[service api]\nhost = api.test\n"
KINDS = {
    "hosts": ("[network]\n", "allow = h{}.test"),
    "ports": ("[network]\n", "allow = ok.test:{}"),
    "routes": (SERVICE, "allow = GET /repos/*/r{0}/**\ndeny = /repos/a/r{0}/keys"),
    "tools": (SERVICE + "kind = mcp\n", "tool = read path=/docs/{}/*"),
    "models": (SERVICE + "kind = openai\n", "models = m{}-*"),
}


def measure(bench):
    def timer(head, rule, count):
        """The two policies have half of their rules in common."""
        n = count // len(rule.splitlines())
        texts = (
            head + "".join(rule.format(10000 + 2 * i) + "\n" for i in range(start, start + n))
            for start in (0, n // 2)
        )
        files = [bench.user.policy(text, f"{count}.{i}.ini") for i, text in enumerate(texts)]

        def milliseconds():
            began = time.perf_counter()
            bench.user.host("sh", "-c", 'agentrun policy diff "$@" >/dev/null', "-", *files, status=1)
            return (time.perf_counter() - began) * 1000

        return milliseconds

    small = bench.size(1000, quick=10)
    for kind, (head, rule) in KINDS.items():
        timers = timer(head, rule, 10 * small), timer(head, rule, small)
        many, few = bench.alternate(bench.size(7, quick=1), *timers)
        yield Figure(f"policy diff of {10 * small:,} {kind}", "ms", many, f"of {small:,}", few, ("<=", 15))
