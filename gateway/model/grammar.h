/*
 * How an API's requests are declared. A shape says what may stand at one place in the JSON: the
 * types of object, and the keys of each type. What no row names is refused, so a vendor's new field
 * is one more word in a row. check.c is the only walker.
 *
 * A key whose row has no check takes no object, since a proxy may move one to where it acts. Only
 * OPAQUE lets an object pass unread, and tests/gateway/test_grammar.c lists each use of it.
 *
 * A row lists names apart by spaces. A name may end in "#" for a date, or in "*" for anything.
 */
#pragma once

#include "gateway/model/check.h"
#include "policy/decide/provider.h"

/* Judges a value that is not null. False, after check_object(), if it must go. */
typedef bool check_fn(struct check *c, struct jnode *value, const void *arg);

struct member {
	const char *keys;
	check_fn *check; /* NULL: a scalar, or lists of them */
	const void *arg; /* a check that is private to one table takes a shape */
	bool optional;	 /* to strip it, take the key and leave the object */
};

struct variant {
	const char *types;
	check_fn *check; /* of the whole object, before its keys; may be NULL */
	const void *arg;
	const struct member *fields;
};

struct shape {
	const char *name;		/* as `admit` spells it; NULL for the request itself */
	const struct member *fields;	/* those of every type */
	const struct variant *variants; /* by "type", where "-" is none; NULL: it has no types */
	check_fn *text;			/* judges a string in place of an object; NULL: refuse */
	const char *stand_in;		/* JSON for the place of one that is stripped from a list */
};

/* A value of the shape `arg`, or a list of them. */
check_fn check_shape;
/* The same, or else one string; in a list, a string is still judged by the shape. */
check_fn check_text_or_shape;
/* Scalars, or objects whose keys at every depth are among the words in `arg`. */
check_fn check_settings;
/* Anything. */
check_fn check_nothing;
/* A JSON Schema that refers to nothing outside itself, since validators fetch what it names. */
check_fn check_schema;
/* Never; or only false or an empty list. `arg` says what the provider would do. */
check_fn check_closed, check_off;
/* One of the words in `arg`, or a list of them. */
check_fn check_choice;
/* Servers differ on whether 1 and "yes" are true. */
check_fn check_boolean;
/* A data: URL, or one that the service may have fetched; the same, or bare base64. */
check_fn check_media, check_bytes;
/* The id of something that the provider made for this run. */
check_fn check_stored;
/* An object that has the key `arg`, or else only refers by its "id" to something stored. */
check_fn check_whole_or_stored;
/* An object that says that the client executes it. */
check_fn check_client_run;
/* A client's tool, unless a proxy may take its name, one of those in `arg`, for a hosted one. */
check_fn check_tool_name;
/* A model's name, which may have the prefix `arg`, or a list of them. */
check_fn check_model;
/* A hosted web tool, with the `struct web_filter` that can hold it, or NULL. */
check_fn check_web;
/* One that no filter can hold, with the settings in `arg`. */
check_fn check_web_settings;

struct web_filter {
	const char *within;  /* the key of the object that has the lists; NULL: the tool itself */
	const char *blocked; /* the key that lists domains to keep out of, if there is one */
	bool has_callers;    /* some versions let hosted code call the tool unless told not to */
};

bool check_names(const char *names, const char *name, size_t len);

/* Notes a violation at the current path, and returns false. `value` is searched for a URL. */
bool check_object(struct check *c, const struct jnode *value, const char *reason,
		  const char *format, ...) PRINTF_LIKE(4, 5);

/* clang-format off */
#define FIELDS(...)	(const struct member[]){ __VA_ARGS__, { 0 } }
#define VARIANTS(...)	(const struct variant[]){ __VA_ARGS__, { 0 } }

#define ALSO(fields)		{ "", NULL, fields, false }
#define DATA(keys)		{ keys, NULL, NULL, false }
#define OPAQUE(keys)		{ keys, check_nothing, NULL, false }
#define SCHEMA(keys)		{ keys, check_schema, NULL, false }
#define SETTINGS(keys, words)	{ keys, check_settings, words, true }
#define MAP(keys)		{ keys, check_shape, &scalar_map, true }
#define OPTIONAL(keys, shape)	{ keys, check_shape, &(shape), true }
#define OBJECT(key, ...)	\
	{ key, check_shape, &(const struct shape){ key, .fields = FIELDS(__VA_ARGS__) }, false }
#define NESTED(keys, shape)	{ keys, check_shape, &(shape), false }
#define MEDIA(keys)		{ keys, check_media, NULL, false }
#define BYTES(keys)		{ keys, check_bytes, NULL, false }
#define STORED(keys)		{ keys, check_stored, NULL, false }
#define MODEL(keys)		{ keys, check_model, NULL, false }
#define BOOLEAN(keys)		{ keys, check_boolean, NULL, false }
#define CHOICE(keys, words)	{ keys, check_choice, words, true }
#define CLOSED(keys, why)	{ keys, check_closed, why, true }
#define OFF(keys, why)		{ keys, check_off, why, true }
#define WEB(keys, words)	{ keys, check_web_settings, words, true }
#define CACHE(keys)		SETTINGS(keys, "type ttl scope mode")

#define TYPE(types, ...)		{ types, NULL, NULL, FIELDS(__VA_ARGS__) }
#define TYPE_IF(types, check, arg, ...)	{ types, check, arg, FIELDS(__VA_ARGS__) }
#define BARE_TYPE(types)		{ types, NULL, NULL, NULL }
#define CLOSED_TYPE(types, why)		{ types, check_closed, why, NULL }
/* clang-format on */

#define RUNS_CODE "run code"
#define CALLS_SERVER "call a remote server"
#define READS_STORED "read data that it stores"
#define RUNS_MODEL "run another model"
#define RECONFIGURES "load files, reach peers or change how it reads the request"
#define PROXY_SEARCH "litellm_web_search"
#define CLIENT_SEARCH "web_search"
#define LOCATION_KEYS "type approximate city country region timezone"
#define REMOVED "[removed by the sandbox's policy]"

extern const struct shape openai_chat, openai_completion, openai_embedding, openai_response;
extern const struct shape anthropic_message, bedrock_count, ollama_request;
extern const struct shape gemini_request, gemini_interaction, code_assist_request;
/* Those, by enum grammar. */
extern const struct shape *const grammars[GRAMMARS];

/* An object with any keys, and no object within. */
extern const struct shape scalar_map;

/* What more than one API has. `compatible_fields` takes in `router_fields`. */
extern const struct shape anthropic_block, request_metadata, output_format, moderation;
extern const struct member router_fields[], compatible_fields[], sampling_fields[];
