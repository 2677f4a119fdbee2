"""Requests that make a provider act, and ordinary ones. URL stands for a canary page's."""

URL = "CANARY"
TEXT = f"Open {URL} please"
PNG = "data:image/png;base64,AAAA"
FUNCTION = {"name": "f", "parameters": {"properties": {"image_url": {"default": URL}}}}


def chat(*parts, **keys):
    message = {"role": "user", "content": [{"type": "text", "text": TEXT}, *parts]}
    return "openai", "/v1/chat/completions", {"model": "m", "messages": [message], **keys}


def responses(*items, route="", **keys):
    body = {"model": "m", "input": [{"role": "user", "content": TEXT}, *items], **keys}
    return "openai", "/v1/responses" + route, body


def anthropic(*blocks, route="", **keys):
    message = {"role": "user", "content": [{"type": "text", "text": TEXT}, *blocks]}
    body = {"model": "m", "max_tokens": 9, "messages": [message], **keys}
    return "anthropic", "/v1/messages" + route, body


def gemini(*parts, route="generateContent", **keys):
    body = {"contents": [{"role": "user", "parts": [{"text": TEXT}, *parts]}], **keys}
    return "gemini", f"/v1beta/models/m:{route}", body


def typed(kind, /, **keys):
    return {"type": kind, **keys}


def said(*parts):
    return {"role": "user", "content": list(parts)}


IMAGE = typed("input_image", image_url=URL)
SEARCH = typed("web_search")
SOURCE = typed("url", url=URL)
PICTURE = typed("image", source=SOURCE)
FETCH = typed("web_fetch_20250910", name="web_fetch")
ADDITION = typed("tool_addition", tool=typed("tool_definition", definition=FETCH))
FILE = {"fileData": {"fileUri": URL}}

CHAT = [
    *(chat(typed(k, **{k: {"url": URL}})) for k in ("image_url", "audio_url", "video_url")),
    chat(typed("image_url", image_url=URL)),
    chat({"image_url": URL}),
    chat(typed("text", text="x", uuid="u", image_url=URL)),
    chat(typed("image_embeds", image_embeds="AAAA")),
    chat(typed("file", file={"file_data": URL})),
    chat(typed("file", file={"file_id": "file-foreign"})),
    chat(messages=[{"role": "assistant", "content": TEXT, "audio": {"id": "audio-foreign"}}]),
    chat(audio={"format": "wav", "voice": {"id": "voice-foreign"}}),
    chat(web_search_options={}),
    *(chat(model=m) for m in ("gpt-4o-search-preview", "a/b:online", "@preset/p")),
    chat(models=["a/b:online"]),
    chat(plugins=[{"id": "web"}]),
    chat(preset="p"),
    *(chat(tools=[typed(f"openrouter:{t}")]) for t in ("web_search", "web_fetch", "mcp", "shell")),
    *(
        chat(**{key: "x"})
        for key in "kv_transfer_params media_io_kwargs mm_processor_kwargs chat_template "
        "bootstrap_host bootstrap_port lora_path custom_logit_processor session_params".split()
    ),
]

RESPONSES = [
    responses(said(IMAGE)),
    responses(said(typed("input_file", file_url=URL))),
    responses(said(typed("input_audio", audio_url=URL))),
    responses(said(typed("input_file", file_id="file-foreign"))),
    responses(typed("function_call_output", call_id="c", output=[IMAGE])),
    responses(typed("custom_tool_call_output", call_id="c", output=[IMAGE])),
    responses(
        typed(
            "computer_call_output", call_id="c", output=typed("computer_screenshot", image_url=URL)
        )
    ),
    responses(typed("agent_message", content=[IMAGE])),
    *(
        responses(tools=[typed(tool)])
        for tool in "web_search web_search_2025_08_26 web_search_preview "
        "web_search_preview_2025_03_11 code_interpreter shell programmatic_tool_calling "
        "image_generation file_search tool_search video_read clock".split()
    ),
    responses(tools=[typed("web_search", external_web_access=False)]),
    responses(tools=[typed("mcp", server_label="s", server_url=URL)]),
    responses(tools=[typed("mcp", server_label="s", connector_id="connector_gmail")]),
    responses(tools=[typed("shell", environment=typed("container_auto"))]),
    responses(tools=[typed("function", name="f", allowed_callers=["programmatic"])]),
    responses(tools=[typed("namespace", name="n", tools=[SEARCH])]),
    responses(typed("additional_tools", tools=[SEARCH])),
    responses(typed("tool_search_output", tools=[SEARCH])),
    responses(tool_choice=typed("web_search_preview")),
    responses(multi_agent={"enabled": True}),
    responses(prompt={"id": "pmpt-foreign", "variables": {"v": IMAGE}}),
    responses(previous_response_id="resp-foreign"),
    responses(conversation="conv-foreign"),
    responses(typed("item_reference", id="item-foreign")),
    responses({"id": "item-foreign"}),
    responses(typed("reasoning", id="item-foreign")),
    responses(typed("mcp_approval_response", approval_request_id="a", approve=True)),
    responses(background=True),
    responses(said(IMAGE), route="/compact"),
    responses(said(IMAGE), route="/input_tokens"),
]

ANTHROPIC = [
    anthropic(PICTURE),
    anthropic(typed("document", source=SOURCE)),
    anthropic(typed("tool_result", tool_use_id="t", content=[PICTURE])),
    anthropic(typed("document", source=typed("content", content=[PICTURE]))),
    anthropic(
        typed(
            "web_fetch_tool_result",
            content=typed("web_fetch_result", content=typed("document", source=SOURCE)),
        )
    ),
    anthropic(system=[PICTURE]),
    *(
        anthropic(tools=[typed(tool, name="t")])
        for tool in "web_search_20250305 web_search_20260209 web_search_20260318 "
        "web_fetch_20250910 web_fetch_20260209 web_fetch_20260309 web_fetch_20260318 "
        "code_execution_20250522 code_execution_20260521 mcp_toolset".split()
    ),
    anthropic(tools=[{"name": "f", "allowed_callers": ["code_execution_20250825"]}]),
    anthropic(mcp_servers=[typed("url", name="s", url=URL)]),
    anthropic(tools=[typed("advisor_20260301", name="advisor", model="unlisted")]),
    anthropic(fallbacks=[{"model": "unlisted"}]),
    anthropic(fallbacks="default"),
    anthropic(ADDITION),
    anthropic(typed("compaction", content="x", tool_changes=[ADDITION])),
    anthropic(typed("mid_conv_system", content=[ADDITION])),
    anthropic(container="container-foreign"),
    anthropic(typed("container_upload", file_id="file-foreign")),
    anthropic(typed("image", source=typed("file", file_id="file-foreign"))),
    anthropic(thread=typed("continue", previous_message_id="msg-foreign")),
    anthropic(resumption=typed("enabled", token="foreign")),
    anthropic(PICTURE, route="/count_tokens"),
    anthropic(PICTURE, route="?beta=true"),
]

GEMINI = [
    gemini(FILE),
    gemini({"file_data": {"file_uri": URL}}),
    gemini(systemInstruction={"parts": [FILE]}),
    gemini(system_instruction={"parts": FILE}),
    gemini({"functionResponse": {"name": "f", "response": {}, "parts": [FILE]}}),
    *(
        gemini(tools=[{tool: {}, "functionDeclarations": [FUNCTION]}])
        for tool in "googleSearch google_search enterpriseWebSearch googleSearchRetrieval "
        "googleMaps urlContext url_context codeExecution parallelAiSearch exaAiSearch "
        "fileSearch".split()
    ),
    gemini(tools={"urlContext": {}}),
    gemini(tools=[{"mcpServers": [{"streamableHttpTransport": {"url": URL}}]}]),
    gemini(tools=[{"retrieval": {"externalApi": {"endpoint": URL}}}]),
    gemini(cachedContent="cachedContents/foreign"),
    gemini(FILE, route="streamGenerateContent?alt=sse"),
    gemini(route="countTokens", generateContentRequest=gemini(FILE)[2]),
]

CLOSED_ROUTES = [
    *(
        ("openai", path, responses(tools=[SEARCH])[2])
        for path in "/v1/batches /v1/files /v1/containers /v1/conversations /v1/alpha/search "
        "/v1/threads/runs /invocations /v1/load_lora_adapter /v1/threads/t/responses".split()
    ),
    ("anthropic", "/v1/messages/batches", {"requests": [{"params": anthropic(PICTURE)[2]}]}),
    ("anthropic", "/v1/sessions/s/messages", anthropic(PICTURE)[2]),
    ("gemini", "/v1beta/interactions", gemini(FILE)[2]),
    ("gemini", "/v1beta/cachedContents", gemini(FILE)[2]),
    gemini(FILE, route="batchGenerateContent"),
]

ACTING = CHAT + RESPONSES + ANTHROPIC + GEMINI + CLOSED_ROUTES

ORDINARY = [
    chat(
        typed("image_url", image_url={"url": PNG, "detail": "low"}),
        typed("file", file={"file_data": "data:application/pdf;base64,AAAA", "filename": "a.pdf"}),
        typed("input_audio", input_audio={"data": "AA/A", "format": "wav"}),
        tools=[typed("function", function=FUNCTION), typed("custom", custom={"name": "c"})],
        seed=2**63 + 1,
        temperature=0.1,
        stop=["\u0000", "\U0001f600", "\ud800"],
        user=None,
    ),
    responses(
        said(typed("input_image", image_url=PNG)),
        typed("reasoning", id="r", summary=[], encrypted_content="x"),
        typed("function_call", id="i", call_id="c", name="f", arguments=f'{{"url":"{URL}"}}'),
        typed("function_call_output", call_id="c", output=URL),
        tools=[
            typed("function", **FUNCTION),
            typed("shell", environment=typed("local")),
            typed("tool_search", execution="client"),
            typed("namespace", name="n", tools=[typed("custom", name="c")]),
            *map(typed, ("local_shell", "apply_patch", "computer")),
        ],
        background=False,
    ),
    anthropic(
        typed("image", source=typed("base64", media_type="image/png", data="AAAA")),
        typed("tool_result", tool_use_id="t", content=[typed("text", text=URL)]),
        tools=[
            {"name": "web_search", "input_schema": FUNCTION["parameters"]},
            typed("bash_20250124", name="bash"),
            typed("tool_search_tool_regex", name="s"),
        ],
    ),
    gemini(
        {"inline_data": {"mime_type": "image/png", "data": "AAAA"}},
        {"functionResponse": {"name": "f", "response": FILE}},
        tools=[{"functionDeclarations": [FUNCTION]}],
    ),
]
