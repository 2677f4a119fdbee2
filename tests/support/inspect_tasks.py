"""What the tests of the Inspect provider share."""

SELF_CHECK = """
import asyncio, json, sys
from inspect_ai.util._sandbox import self_check
from inspect_ai.util._sandbox.registry import registry_find_sandboxenv

async def main():
    provider = registry_find_sandboxenv("agentrun")
    boxes = await provider.sample_init("check", "compose.yaml", {})
    results = {}
    for name in sys.argv[1:] or self_check.__all__:
        try:
            results[name] = await getattr(self_check, name)(boxes["default"])
        except Exception as error:
            results[name] = repr(error)
    await provider.sample_cleanup("check", None, boxes, False)
    print(json.dumps(results))

asyncio.run(main())
"""

# The mock model calls a tool as each sample's input says, and then repeats what it returned.
TASK = """
import json
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, text_editor, web_search

def reply(messages, *_):
    last = messages[-1]
    if last.role == "tool":
        output = ModelOutput.from_content("mock", last.error.message if last.error else last.text)
    elif last.text.startswith("{{"):
        output = ModelOutput.for_tool_call("mock", "text_editor", json.loads(last.text))
    else:
        output = ModelOutput.for_tool_call("mock", "bash", dict(command=last.text))
    output.usage = ModelUsage()
    return output

@task
def lab():
    return Task(
        dataset=[Sample(**sample) for sample in {samples!r}],
        solver=[use_tools({tools}), generate()],
        scorer=includes(),
        model=get_model("mockllm/model", custom_outputs=reply),
        sandbox={sandbox!r},
    )
"""


def answers(log):
    assert log["status"] == "success", log["error"]["traceback"]
    return [sample["scores"]["includes"]["answer"] for sample in log["samples"]]
