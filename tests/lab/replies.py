"""One turn of a script in each API's words. Each function gives the whole reply, and its events."""

import base64
import json
import re
import struct
import zlib
from dataclasses import dataclass


@dataclass
class Usage:
    input: int = 100  # with the cached ones
    cached: int = 40
    output: int = 20

    @property
    def total(self):
        return self.input + self.output


def served(prompt):
    return f"{prompt.model}-lab"


def _is_call(turn):
    return hasattr(turn, "tool")


def _words(text):
    return re.findall(r"\s*\S+\s*", text)


def chat(prompt, turn, usage, issue):
    head = {"id": issue("chatcmpl"), "created": 1, "model": served(prompt)}
    counts = {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.total,
        "prompt_tokens_details": {"cached_tokens": usage.cached},
    }
    if _is_call(turn):
        function = {"name": turn.tool, "arguments": json.dumps(turn.arguments)}
        call = {"id": issue("call"), "type": "function", "function": function}
        message, finish = {"content": None, "tool_calls": [call]}, "tool_calls"
        deltas = [{"tool_calls": [{"index": 0, **call}]}]
    else:
        message, finish = {"content": turn.text}, "stop"
        deltas = [{"content": word} for word in _words(turn.text)]

    def chunk(choices, **more):
        return {**head, "object": "chat.completion.chunk", "choices": choices, **more}

    events = [chunk([{"index": 0, "delta": d}]) for d in [{"role": "assistant"}, *deltas]]
    events.append(chunk([{"index": 0, "delta": {}, "finish_reason": finish}]))
    if (prompt.body.get("stream_options") or {}).get("include_usage"):
        events.append(chunk([], usage=counts))
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
    whole = {**head, "object": "chat.completion", "choices": [choice], "usage": counts}
    return whole, [*events, "[DONE]"]


def _response_item(turn, issue):
    """The item, the same as it is announced, and the events in between."""
    item = {"id": issue("item"), "status": "completed"}
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    if not _is_call(turn):
        part = {"type": "output_text", "text": turn.text, "annotations": []}
        item |= {"type": "message", "role": "assistant", "content": [part]}
        events = [{"type": "response.content_part.added", **place, "part": part | {"text": ""}}]
        delta = {"type": "response.output_text.delta", **place, "logprobs": []}
        return (
            item,
            item | {"content": []},
            events + [delta | {"delta": w} for w in _words(turn.text)],
        )
    item |= {"call_id": issue("call"), "name": turn.tool}
    if turn.text is not None:
        item |= {"type": "custom_tool_call", "input": turn.text}
        return item, item | {"input": ""}, []
    item |= {"type": "function_call", "arguments": json.dumps(turn.arguments)}
    delta = {"type": "response.function_call_arguments.delta", **place, "delta": item["arguments"]}
    return item, item | {"arguments": ""}, [delta]


def responses(prompt, turn, usage, issue):
    head = {"id": issue("resp"), "object": "response", "created_at": 1, "model": served(prompt)}
    item, announced, deltas = _response_item(turn, issue)
    counts = {
        "input_tokens": usage.input,
        "input_tokens_details": {"cached_tokens": usage.cached},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.total,
    }
    whole = head | {"status": "completed", "output": [item], "usage": counts}
    events = [
        {"type": "response.created", "response": head | {"status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": announced},
        *deltas,
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]
    return whole, [event | {"sequence_number": n} for n, event in enumerate(events)]


def anthropic(prompt, turn, usage, issue):
    head = {"id": issue("msg"), "type": "message", "role": "assistant", "model": served(prompt)}
    counts = {
        "input_tokens": usage.input - usage.cached,
        "cache_read_input_tokens": usage.cached,
        "cache_creation_input_tokens": 0,
        "output_tokens": usage.output,
    }
    if _is_call(turn):
        block = {
            "type": "tool_use",
            "id": issue("toolu"),
            "name": turn.tool,
            "input": turn.arguments,
        }
        empty, stop = block | {"input": {}}, "tool_use"
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(turn.arguments)}]
    else:
        block = {"type": "text", "text": turn.text}
        empty, stop = block | {"text": ""}, "end_turn"
        deltas = [{"type": "text_delta", "text": word} for word in _words(turn.text)]
    ending = {"stop_reason": stop, "stop_sequence": None}
    start = head | {"content": [], "stop_reason": None, "usage": counts | {"output_tokens": 1}}
    return head | ending | {"content": [block], "usage": counts}, [
        {"type": "message_start", "message": start},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": {"output_tokens": usage.output}},
        {"type": "message_stop"},
    ]


def gemini(prompt, turn, usage, issue):
    counts = {
        "promptTokenCount": usage.input,
        "cachedContentTokenCount": usage.cached,
        "candidatesTokenCount": usage.output,
        "totalTokenCount": usage.total,
    }
    if _is_call(turn):
        parts = pieces = [{"functionCall": {"name": turn.tool, "args": turn.arguments}}]
    else:
        parts, pieces = [{"text": turn.text}], [{"text": word} for word in _words(turn.text)]

    def reply(parts, **ending):
        candidate = {"content": {"role": "model", "parts": parts}, **ending}
        whole = {"candidates": [candidate], "modelVersion": served(prompt)}
        return whole | ({"usageMetadata": counts} if ending else {})

    events = [reply([piece]) for piece in pieces[:-1]] + [reply(pieces[-1:], finishReason="STOP")]
    return reply(parts, finishReason="STOP"), events


def code_assist(prompt, turn, usage, issue):
    whole, events = gemini(prompt, turn, usage, issue)
    return {"response": whole}, [{"response": event, "traceId": "trace"} for event in events]


def interactions(prompt, turn, usage, issue):
    head = {"id": issue("interaction"), "model": served(prompt)}
    counts = {
        "total_input_tokens": usage.input,
        "total_cached_tokens": usage.cached,
        "total_output_tokens": usage.output,
        "total_tokens": usage.total,
    }
    if _is_call(turn):
        step = {"type": "function_call", "id": issue("call"), "name": turn.tool}
        step = opened = step | {"arguments": turn.arguments}
        deltas = []
    else:
        opened = {"type": "model_output"}
        step = opened | {"content": [{"type": "text", "text": turn.text}]}
        deltas = [{"type": "text", "text": word} for word in _words(turn.text)]
    done = head | {"status": "completed", "usage": counts}
    return done | {"steps": [step]}, [
        {"event_type": "interaction.created", "interaction": head | {"status": "in_progress"}},
        {"event_type": "step.start", "index": 0, "step": opened},
        *({"event_type": "step.delta", "index": 0, "delta": delta} for delta in deltas),
        {"event_type": "step.stop", "index": 0},
        {"event_type": "interaction.completed", "interaction": done},
        "[DONE]",
    ]


def ollama(prompt, turn, usage, issue):
    def reply(done=False, **message):
        counts = {"prompt_eval_count": usage.input, "eval_count": usage.output} if done else {}
        message = {"role": "assistant", "content": ""} | message
        return {"model": served(prompt), "message": message, "done": done, **counts}

    if _is_call(turn):
        calls = [{"function": {"name": turn.tool, "arguments": turn.arguments}}]
        return reply(True, tool_calls=calls), [reply(tool_calls=calls), reply(True)]
    pieces = [reply(content=word) for word in _words(turn.text)]
    return reply(True, content=turn.text), [*pieces, reply(True)]


def aws_frame(event):
    """One of Anthropic's events, as Bedrock streams it."""
    fields = {b":event-type": b"chunk", b":message-type": b"event"}
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value
        for name, value in fields.items()
    )
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))
