/* Gemini's generateContent, with the routes that stream it, count its tokens and embed. */
#include "gateway/model/grammar.h"

/* clang-format off */

static const struct shape file = {
	"file", .fields = FIELDS(MEDIA("fileUri"), DATA("mimeType displayName")),
};

static const struct member media_fields[] = {
	NESTED("fileData", file),
	DATA("inlineData mediaResolution mediaProcessing videoMetadata documentMetadata "
	     "spreadsheetMetadata audioMetadata imageMetadata"),
	{ 0 },
};

static const struct shape attachment = { "attachment", .fields = media_fields };

static const struct shape function_response = {
	"function_response",
	.fields = FIELDS(DATA("id name response willContinue scheduling"),
			 NESTED("parts", attachment)),
};

static const struct shape part = {
	"part",
	FIELDS(DATA("text thought thoughtSignature functionCall executableCode codeExecutionResult "
		    "toolCall toolResponse partMetadata audioTranscription speechMetadata"),
	       NESTED("functionResponse", function_response),
	       ALSO(media_fields)),
	.stand_in = "{\"text\":\"" REMOVED "\"}",
};

static const struct shape content = {
	"content", .fields = FIELDS(DATA("role"), NESTED("parts", part)),
};

/* A tool is a key, and one object may hold several. */
static const struct shape tool = {
	"tool",
	.fields = FIELDS(
		DATA("functionDeclarations computerUse"),
		WEB("googleSearch googleSearchRetrieval enterpriseWebSearch googleMaps urlContext"),
		CLOSED("codeExecution", RUNS_CODE),
		CLOSED("mcpServers retrieval parallelAiSearch exaAiSearch", CALLS_SERVER),
		CLOSED("fileSearch", READS_STORED)),
};

static const struct shape generation = {
	"generation",
	.fields = FIELDS(
		DATA("temperature topP topK candidateCount maxOutputTokens stopSequences seed "
		     "presencePenalty frequencyPenalty logprobs responseLogprobs responseMimeType "
		     "responseSchema responseJsonSchema responseFormat responseModalities "
		     "mediaResolution thinkingConfig speechConfig imageConfig audioTimestamp "
		     "audioTranscriptionConfig translationConfig enableAffectiveDialog "
		     "enableEnhancedCivicAnswers"),
		CLOSED("routingConfig modelConfig modelSelectionConfig", RUNS_MODEL)),
};

static const struct shape inner;

static const struct member request_fields[] = {
	NESTED("contents content systemInstruction", content),
	NESTED("tools", tool),
	NESTED("generationConfig", generation),
	DATA("toolConfig safetySettings labels serviceTier store cacheControl modelArmorConfig "
	     "taskType title outputDimensionality embedContentConfig"),
	{ "model", check_model, "models/", false },
	STORED("cachedContent continuationToken"),
	NESTED("generateContentRequest requests", inner),
	{ 0 },
};

static const struct shape inner = { "request", .fields = request_fields };
const struct shape gemini_request = { .fields = request_fields };
