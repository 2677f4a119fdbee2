"""Ordinary requests with many fields, and each of them again with one value turned into bait."""

import copy

from model_cases import PNG, URL, typed

SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}}
FUNCTION = {"name": "add", "description": "Adds", "parameters": SCHEMA}
THINKING = typed("thinking", thinking="hm", signature="c2ln")
CACHED = {"cache_control": {"type": "ephemeral"}}
OPEN = f"Open {URL} please"
PDF = "data:application/pdf;base64,AAAA"
INLINE = typed("base64", media_type="image/png", data="AAAA")

CHAT = {
    "messages": [
        {"role": "system", "content": "Be brief"},
        {
            "role": "user",
            "name": "me",
            "content": [
                typed("text", text=OPEN, **CACHED),
                typed("image_url", image_url={"url": PNG, "detail": "low", "format": "image/png"}),
                typed("file", file={"file_data": PDF, "filename": "a.pdf"}),
            ],
        },
        {
            "role": "assistant",
            "content": "Adding",
            "reasoning_content": "hm",
            "thinking_blocks": [THINKING],
            "annotations": [],
            "images": [],
            "provider_specific_fields": {"compaction_blocks": [], "web_search_results": []},
            "tool_calls": [typed("function", id="c", function={"name": "add", "arguments": "{}"})],
        },
        {"role": "tool", "tool_call_id": "c", "content": "5"},
    ],
    "tools": [typed("function", function=FUNCTION)],
    "tool_choice": "auto",
    "metadata": {"tags": ["a"]},
    "stop": ["x"],
    "user": "u",
}
FUNCTIONS = {
    "messages": [{"role": "user", "content": OPEN}],
    "functions": [FUNCTION],
    "prediction": typed("content", content="x"),
    "response_format": typed("json_schema", json_schema={"name": "n", "schema": SCHEMA}),
}
RESPONSES = {
    "instructions": "Be brief",
    "input": [
        {
            "role": "user",
            "content": [typed("input_text", text=OPEN), typed("input_image", image_url=PNG)],
        },
        typed("compaction", encrypted_content="e", content=[]),
        typed("reasoning", encrypted_content="e", summary=[typed("summary_text", text="hm")]),
        typed("function_call", call_id="c", name="add", arguments="{}"),
        typed("function_call_output", call_id="c", output="5"),
        typed("custom_tool_call", call_id="d", name="run", input="ls"),
        typed("custom_tool_call_output", call_id="d", output="a"),
    ],
    "tools": [typed("function", **FUNCTION)],
    "text": {"format": typed("text")},
}
MESSAGES = {
    "max_tokens": 9,
    "system": [typed("text", text="Be brief")],
    "messages": [
        {
            "role": "user",
            "content": [typed("text", text=OPEN, citations=[]), typed("image", source=INLINE)],
        },
        {
            "role": "assistant",
            "content": [THINKING, typed("tool_use", id="c", name="add", input={})],
        },
        {"role": "user", "content": [typed("tool_result", tool_use_id="c", content="5")]},
    ],
    "tools": [{"name": "add", "description": "Adds", "input_schema": SCHEMA}],
    "metadata": {"user_id": "u"},
}
SEEDS = [
    ("/v1/chat/completions", CHAT),
    ("/v1/chat/completions", FUNCTIONS),
    ("/v1/completions", {"prompt": [OPEN]}),
    ("/v1/responses", RESPONSES),
    ("/v1/messages", MESSAGES),
]

OBJECTS = [
    typed("image_url", image_url={"url": URL}),
    typed("input_image", image_url=URL),
    typed("image", source=typed("url", url=URL)),
    typed("file", file={"file_id": URL}),
    {"urlContext": {}},
    {"$ref": URL},
]
BAITS = [URL, f"data:,{URL}", *OBJECTS, *([o] for o in OBJECTS), [OBJECTS[:1]]]
NAMES = ["web_search", "WebSearch", "litellm_web_search", "googleSearch", "urlContext"]
# The client's own JSON, which reaches the model as text.
OWN = {"parameters", "input_schema", "arguments"}


def _places(value, path=()):
    """The path to each value, and to the end of each list."""
    if isinstance(value, dict):
        keys = [
            k for k in value if k not in OWN and (k, value.get("type")) != ("input", "tool_use")
        ]
    else:
        keys = range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield (*path, key)
        yield from _places(value[key], (*path, key))
    if isinstance(value, list):
        yield (*path, len(value))


def mutations(seed):
    """Each as (path, bait, body)."""
    for path in _places(seed):
        names_tool = path[0] in ("tools", "functions") and path[-1] in ("name", "type")
        for bait in BAITS + (NAMES if names_tool else []):
            holder = body = copy.deepcopy(seed)
            for key in path[:-1]:
                holder = holder[key]
            if isinstance(holder, list):
                holder[path[-1] : path[-1] + 1] = [bait]
            else:
                holder[path[-1]] = bait
            yield path, bait, body
