/* Gemini's Interactions. Keys are in camel case here, and the walker takes either spelling. */
#include <string.h>

#include "gateway/model/grammar.h"

#define MEDIA_TYPES "image audio video document"

/* clang-format off */

static const struct shape tool = {
	"tool",
	.variants = VARIANTS(
		TYPE("function",
			DATA("name description shortDescription deferLoading"),
			OPAQUE("parameters")),
		TYPE("computer_use", DATA("environment excludedPredefinedFunctions "
					  "enablePromptInjectionDetection disabledSafetyPolicies")),
		/* This searches only the request's own tools. */
		TYPE("tool_search", DATA("name description execution"), OPAQUE("parameters")),
		TYPE_IF("google_search google_maps url_context", check_web, NULL,
			DATA("searchTypes enableWidget latitude longitude")),
		CLOSED_TYPE("code_execution", RUNS_CODE),
		CLOSED_TYPE("mcp_server retrieval", CALLS_SERVER),
		CLOSED_TYPE("file_search", READS_STORED)),
};

static const struct shape annotation = {
	"annotation",
	FIELDS(DATA("startIndex endIndex startOffset endOffset")),
	.variants = VARIANTS(
		TYPE("url_citation", DATA("url title imageUrl")),
		CLOSED_TYPE("file_citation", READS_STORED),
		TYPE("place_citation",
			DATA("name placeId url"), OBJECT("reviewSnippets",
							 DATA("reviewId title url"))),
		TYPE("speech_metadata audio_timing word_info image_metadata",
			DATA("speaker style stepIndex languageCode text referenceType"))),
};

static const struct shape step;

/* The API's earlier form has a result's content under `items`, as a client's own object may. */
static bool check_items(struct check *c, const struct jnode *items)
{
	if (jnode_type(items) != J_ARRAY)
		return true;
	JNODE_FOREACH(item, items) {
		AUTO_FREE char *type = jnode_string(jnode_get(item, "type"));
		struct jnode *uri = jnode_get(item, "uri");

		if (jnode_given(uri) && type && check_names(MEDIA_TYPES, type, strlen(type)) &&
		    !check_media(c, uri, NULL))
			return false;
	}
	return true;
}

/* A function's result is content, or else any object of the client's. */
static bool check_result(struct check *c, struct jnode *value, const void *arg)
{
	bool is_content = jnode_type(value) == J_ARRAY ||
			  (jnode_get(value, "type") && jnode_get(value, "uri"));

	return is_content ? check_shape(c, value, arg) : check_items(c, jnode_get(value, "items"));
}

/* `input` takes content and steps alike, so they are one shape. With no type it is a turn. */
static const struct shape step = {
	"step",
	FIELDS(DATA("id callId signature isError")),
	VARIANTS(TYPE("text", DATA("text"), OPTIONAL("annotations", annotation)),
		 TYPE(MEDIA_TYPES,
			MEDIA("uri"), DATA("data mimeType name resolution channels sampleRate"),
			OPTIONAL("annotations", annotation),
			SETTINGS("processing",
				 "type startOffset endOffset fps contentLayers pageOptions "
				 "startPage endPage spreadsheetOptions sheetIndex visibleCells")),
		 TYPE("user_input model_output -",
			DATA("role"), NESTED("content", step),
			OBJECT("error", DATA("code message"), MAP("details"))),
		 TYPE("system_input", NESTED("content", step),
		      NESTED("addedTools removedTools", tool)),
		 TYPE("thought", NESTED("summary", step)),
		 TYPE("function_call", DATA("name"), OPAQUE("arguments")),
		 TYPE("function_result", DATA("name"), { "result", check_result, &step, false }),
		 TYPE("function",
			DATA("name description shortDescription deferLoading"),
			OPAQUE("parameters")),
		 TYPE("tool_search_call", SETTINGS("arguments", "functionNames")),
		 TYPE("tool_search_result", NESTED("result", tool)),
		 BARE_TYPE("processing_call processing_result"),

		 /* What hosted tools did earlier. Without the tool, the provider runs no call. */
		 TYPE("google_search_call google_maps_call url_context_call",
			DATA("searchType"), OBJECT("arguments", DATA("queries urls"))),
		 TYPE("google_search_result url_context_result",
			OBJECT("result", DATA("searchSuggestions status url"))),
		 TYPE("google_maps_result",
			OBJECT("result", DATA("widgetContextToken"),
			       OBJECT("places", DATA("name placeId url"),
				      OBJECT("reviewSnippets", DATA("reviewId title url"))))),
		 CLOSED_TYPE("code_execution_*", RUNS_CODE),
		 CLOSED_TYPE("mcp_server_* retrieval_*", CALLS_SERVER),
		 CLOSED_TYPE("file_search_*", READS_STORED)),
	check_nothing,
	"{\"type\":\"text\",\"text\":\"" REMOVED "\"}",
};

static const struct shape generation = {
	"generation",
	.fields = FIELDS(
		DATA("maxOutputTokens seed stopSequences streamFunctionCallArguments temperature "
		     "thinkingLevel thinkingSummaries topP"),
		SETTINGS("audioConfig proactivityConfig",
			 "startOfSpeechSensitivity endOfSpeechSensitivity inputStream mimeType "
			 "vadMode prefixPaddingMs silenceDurationMs standbyConfig "
			 "idleTimeoutSeconds proactiveAudio proactiveVideo"),
		SETTINGS("toolChoice", "allowedTools mode tools"),
		SETTINGS("imageConfig videoConfig",
			 "aspectRatio imageSize personGeneration prominentPeople task"),
		SETTINGS("speechConfig", "speakers textNormalization language speaker voice"),
		SETTINGS("transcriptionConfig",
			 "adaptationPhrases customVocabulary diarizationMode languageCodes "
			 "languageHints mode type sourceText timestampGranularities")),
};

static const struct shape format = {
	"format",
	.fields = FIELDS(DATA("type mimeType delivery bitRate sampleRate aspectRatio imageSize "
			      "background duration resolution"),
			 SCHEMA("schema"),
			 CLOSED("gcsUri", "write to a bucket")),
};

/* Older clients give a bare JSON Schema, whose types are none of a format's. */
static bool check_format(struct check *c, struct jnode *value, const void *arg)
{
	const struct jnode *type = jnode_get(value, "type");

	return jnode_is(type, "object") || jnode_is(type, "array") ? check_schema(c, value, NULL) :
								     check_shape(c, value, arg);
}

const struct shape gemini_interaction = {
	.fields = FIELDS(
		NESTED("input", step),
		NESTED("tools", tool),
		NESTED("generationConfig", generation),
		BOOLEAN("stream"),
		MODEL("model"),
		DATA("systemInstruction inputMode responseMimeType responseModalities "
		     "serviceTier store"),
		{ "responseFormat", check_format, &format, false },
		SETTINGS("safetySettings", "type threshold method"),
		CACHE("cacheControl"),
		MAP("labels"),
		STORED("previousInteractionId cachedContent continuationToken"),
		CLOSED("agent agentConfig",
		       "run an agent of its own, which searches and runs code"),
		CLOSED("environment", RUNS_CODE),
		CLOSED("webhookConfig", CALLS_SERVER),
		OFF("background", "work on after the connection, where usage cannot be counted")),
};
