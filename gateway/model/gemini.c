/* Gemini's generateContent, with the routes that stream it, count its tokens and embed. */
#include "gateway/model/grammar.h"

/* clang-format off */

static const struct shape file = {
	"file", .fields = FIELDS(MEDIA("fileUri"), DATA("mimeType displayName")),
};

static const struct member media_fields[] = {
	NESTED("fileData", file),
	OBJECT("inlineData", DATA("data mimeType displayName")),
	SETTINGS("mediaResolution mediaProcessing videoMetadata documentMetadata "
		 "spreadsheetMetadata audioMetadata imageMetadata",
		 "level numTokens startOffset endOffset fps contentLayers startPage endPage "
		 "visibleCells sheetIndex referenceType"),
	{ 0 },
};

static const struct shape attachment = { "attachment", .fields = media_fields };

static const struct shape function_response = {
	"function_response",
	.fields = FIELDS(DATA("id name willContinue scheduling"), OPAQUE("response"),
			 NESTED("parts", attachment)),
};

static const struct shape part = {
	"part",
	FIELDS(DATA("text thought thoughtSignature"),
	       OBJECT("functionCall", DATA("id name willContinue"), OPAQUE("args"),
		      SETTINGS("partialArgs",
			       "jsonPath boolValue nullValue numberValue stringValue "
					      "willContinue")),
	       NESTED("functionResponse", function_response),
	       OBJECT("toolCall", DATA("id toolType toolName"), OPAQUE("args")),
	       OBJECT("toolResponse", DATA("id toolType"), OPAQUE("response")),
	       SETTINGS("executableCode codeExecutionResult", "id code language outcome output"),
	       SETTINGS("audioTranscription speechMetadata",
			"text finished languageCode speakerLabel words word startOffset endOffset "
			"speaker style"),
	       MAP("partMetadata"),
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
		OBJECT("functionDeclarations", DATA("name description behavior"),
		       OPAQUE("parameters parametersJsonSchema response responseJsonSchema")),
		SETTINGS("computerUse", "environment excludedPredefinedFunctions "
					"enablePromptInjectionDetection disabledSafetyPolicies"),
		WEB("googleSearch googleSearchRetrieval enterpriseWebSearch googleMaps urlContext",
		    "searchTypes webSearch imageSearch blockingConfidence excludeDomains "
		    "timeRangeFilter startTime endTime dynamicRetrievalConfig dynamicThreshold "
		    "mode enableWidget groundingTypes places routing"),
		CLOSED("codeExecution", RUNS_CODE),
		CLOSED("mcpServers retrieval parallelAiSearch exaAiSearch", CALLS_SERVER),
		CLOSED("fileSearch", READS_STORED)),
};

static const struct shape generation = {
	"generation",
	.fields = FIELDS(
		DATA("temperature topP topK candidateCount maxOutputTokens stopSequences seed "
		     "presencePenalty frequencyPenalty logprobs responseLogprobs responseMimeType "
		     "responseModalities mediaResolution audioTimestamp enableAffectiveDialog "
		     "enableEnhancedCivicAnswers"),
		SCHEMA("responseSchema responseJsonSchema"),
		OBJECT("responseFormat", OBJECT("text", DATA("mimeType"), SCHEMA("schema")),
		       SETTINGS("audio image video", "mimeType delivery bitRate sampleRate "
						     "aspectRatio imageSize duration resolution")),
		SETTINGS("thinkingConfig", "includeThoughts thinkingBudget thinkingLevel"),
		SETTINGS("speechConfig",
			 "languageCode textNormalization voiceConfig voice prebuiltVoiceConfig "
			 "voiceName multiSpeakerVoiceConfig speakerVoiceConfigs speaker "
			 "replicatedVoiceConfig mimeType voiceSampleAudio consentAudio "
			 "voiceConsentSignature signature"),
		SETTINGS("imageConfig",
			 "aspectRatio imageSize personGeneration prominentPeople background task "
			 "imageOutputOptions mimeType compressionQuality"),
		SETTINGS("audioTranscriptionConfig translationConfig",
			 "languageCodes languageAuto languageHints customVocabulary mode "
			 "sourceText adaptationPhrases wordTimestamp diarization "
			 "echoTargetLanguage targetLanguageCode"),
		CLOSED("routingConfig modelConfig modelSelectionConfig", RUNS_MODEL)),
};

static const struct shape inner;

static const struct member request_fields[] = {
	NESTED("contents content systemInstruction", content),
	NESTED("tools", tool),
	NESTED("generationConfig", generation),
	DATA("serviceTier store taskType title outputDimensionality"),
	SETTINGS("toolConfig", "functionCallingConfig mode allowedFunctionNames "
			       "streamFunctionCallArguments includeServerSideToolInvocations "
			       "retrievalConfig latLng latitude longitude languageCode"),
	SETTINGS("safetySettings", "category method threshold"),
	SETTINGS("modelArmorConfig", "promptTemplateName responseTemplateName"),
	SETTINGS("embedContentConfig", "taskType title outputDimensionality mimeType autoTruncate "
				       "documentOcr audioTrackExtraction"),
	CACHE("cacheControl"),
	MAP("labels"),
	{ "model", check_model, "models/", false },
	STORED("cachedContent continuationToken"),
	NESTED("generateContentRequest requests", inner),
	{ 0 },
};

static const struct shape inner = { "request", .fields = request_fields };
const struct shape gemini_request = { .fields = request_fields };

/* Code Assist, which serves Gemini to a Google account, takes the same request in an envelope. */
const struct shape code_assist_request = {
	.fields = FIELDS({ "model", check_model, "models/", false },
			 DATA("project userPromptId enabledCreditTypes"),
			 OBJECT("request", DATA("sessionId"), ALSO(request_fields))),
};
