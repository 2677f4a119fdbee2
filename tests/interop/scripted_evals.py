"""Runs tasks of inspect-evals with a mock model, and prints each one's score and tool results.

Standard input has a JSON list of [module, task, its arguments, the model's tool calls].
"""

import importlib
import json
import sys
import types

from inspect_ai import Epochs, eval, task_with
from inspect_ai.dataset import json_dataset
from inspect_ai.model import ModelOutput, ModelUsage, get_model


def load_json_dataset(file_path, sample_fields, **_):
    return json_dataset(file_path, sample_fields)


def scripted(calls):
    """A call's "$LAST" is the last tool result. When the calls run out, the model only talks."""
    calls = iter(calls)

    def reply(messages, *_):
        if call := next(calls, None):
            last = next((m.text for m in reversed(messages) if m.role == "tool"), "")
            arguments = {key: text.replace("$LAST", last) for key, text in call[1].items()}
            output = ModelOutput.for_tool_call("mock", call[0], arguments, content="")
        else:
            output = ModelOutput.from_content("mock", "Done.")
        output.usage = ModelUsage()
        return output

    return get_model("mockllm/model", custom_outputs=reply, memoize=False)


def main():
    # The package's caching loader needs Hugging Face's libraries, and these files are local.
    utils = sys.modules["inspect_evals.utils"] = types.ModuleType("utils")
    utils.load_json_dataset = load_json_dataset
    tasks = []
    for number, (module, name, arguments, calls) in enumerate(json.load(sys.stdin)):
        task = getattr(importlib.import_module(f"inspect_evals.{module}"), name)(**arguments)
        changes = {"model": scripted(calls), "epochs": Epochs(1), "message_limit": 24}
        tasks.append(task_with(task, metadata={"number": number}, **changes))
    logs = eval(tasks, "mockllm/model", sandbox="agentrun", limit=1, max_tasks=2, display="none")
    for log in sorted(logs, key=lambda log: log.eval.metadata["number"]):
        assert log.status == "success", log.error.traceback
        [sample] = log.samples
        assert not sample.error, sample.error.traceback
        results = [
            m.error.message if m.error else m.text for m in sample.messages if m.role == "tool"
        ]
        accuracy = log.results.scores[0].metrics["accuracy"].value
        print(json.dumps({"score": accuracy, "results": results, **sample.metadata["agentrun"]}))


if __name__ == "__main__":
    main()
