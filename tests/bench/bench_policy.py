"""How the CPU time of `policy diff` grows with the number of rules, of each kind."""

import resource

from .harness import Figure

DIFF = 'agentrun policy diff "$@" >/dev/null'
SERVICE = "[service api]\nhost = api.test\n"
KINDS = {
    "hosts": ("[network]\n", "allow = h{}.test"),
    "ports": ("[network]\n", "allow = ok.test:{}"),
    "routes": (SERVICE, "allow = GET /repos/*/r{0}/**\ndeny = /repos/a/r{0}/keys"),
    "tools": (SERVICE + "kind = mcp\n", "tool = read path=/docs/{}/*"),
    "models": (SERVICE + "kind = openai\n", "models = m{}-*"),
}


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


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
            began = cpu_seconds()
            bench.user.host("sh", "-c", DIFF, "-", *files, status=1)
            return (cpu_seconds() - began) * 1000

        return milliseconds

    small = bench.size(1000, quick=10)
    for kind, (head, rule) in KINDS.items():
        timers = timer(head, rule, 10 * small), timer(head, rule, small)
        many, few = bench.alternate(bench.size(7, quick=1), *timers)
        name = f"policy diff of {10 * small:,} {kind}"
        yield Figure(name, "ms", many, f"of {small:,}", few, ("<=", 15))
