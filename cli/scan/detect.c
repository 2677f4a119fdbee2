#include "cli/scan/detect.h"

#include <fcntl.h>
#include <netdb.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "policy/decide/model_hosts.h"

#define WATCHLIST_MAX (1U << 20)
#define OLLAMA "127.0.0.1:11434"

/* Commands, and the modules that frameworks are started by. */
static const char *const programs[] = {
	"aider",    "autogenstudio", "autogpt",	  "claude",	  "cline",	  "codex",
	"copilot",  "crewai",	     "crush",	  "cursor-agent", "gemini",	  "gptme",
	"goose",    "inspect_ai",    "langgraph", "letta",	  "metagpt",	  "mini-swe-agent",
	"openclaw", "opencode",	     "openhands", "qwen",	  "smolagent",	  "smolagents",
	"sweagent", "browser-use",   "agno",	  "pydantic_ai",  "minisweagent",
};

/* Packages whose scripts have names that say nothing, such as cli.js. */
static const char *const packages[] = {
	"@anthropic-ai/claude-code",
	"@anthropic-ai/claude-agent-sdk",
	"@openai/codex",
	"@google/gemini-cli",
	"@github/copilot",
	"@qwen-code/qwen-code",
};

static const char *const interpreters[] = { "python*", "node", "nodejs", "bun",
					    "deno",    "npx",  "uvx",	 "ruby" };

static bool is_interpreter(const char *word)
{
	for (size_t i = 0; i < ARRAY_LEN(interpreters); i++)
		if (text_glob(interpreters[i], basename(word)))
			return true;
	return false;
}

static const char *match_word(const struct detector *detector, const char *word)
{
	const char *name = basename(word);

	for (size_t i = 0; i < detector->programs.n; i++)
		if (text_glob(detector->programs.v[i], name) ||
		    text_glob(detector->programs.v[i], word))
			return detector->programs.v[i];
	for (size_t i = 0; i < ARRAY_LEN(packages); i++)
		if (strstr(word, packages[i]))
			return packages[i];
	for (size_t i = 0; i < ARRAY_LEN(programs); i++) {
		const char *rest = text_after(name, programs[i]);

		if (rest && (*rest == '\0' || *rest == '.'))
			return programs[i];
	}
	return NULL;
}

/* Only what is executed counts: an editor with claude.md open is no agent. */
const char *detector_match_program(const struct detector *detector, const struct strv *argv)
{
	const char *match = argv->n ? match_word(detector, argv->v[0]) : NULL;

	for (size_t i = 1; !match && i < argv->n && is_interpreter(argv->v[0]); i++) {
		if (strcmp(argv->v[i], "-c") == 0 || strcmp(argv->v[i], "-e") == 0)
			break;
		if (*argv->v[i] != '-')
			return match_word(detector, argv->v[i]);
	}
	return match;
}

/* Cuts ":PORT" off `host`, and the brackets off an IPv6 address. NULL if the port is none. */
static char *split_port(char *host, uint16_t *port)
{
	char *colon = strrchr(host, ':');
	uint64_t number = 0;

	if (colon && (colon == strchr(host, ':') || colon[-1] == ']')) {
		if (!text_to_u64(colon + 1, UINT16_MAX, &number) || number == 0)
			return NULL;
		*colon = '\0';
	}
	*port = (uint16_t)number;
	host += *host == '[';
	return strsep(&host, "]");
}

static bool is_host(const char *text)
{
	AUTO_FREE char *copy = xstrdup(text);
	uint16_t port;

	return !strpbrk(text, " \t/*") && split_port(copy, &port);
}

int detector_read_watchlist(struct detector *detector, const char *path, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	unsigned number = 0;

	if (read_file(AT_FDCWD, path, WATCHLIST_MAX, &text) < 0)
		return fail_errno(err, "cannot read the watchlist %s", path);
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
		const char *kind = strtok_r(line, " \t\r", &line);
		const char *value = kind ? strtok_r(NULL, " \t\r", &line) : NULL;
		bool alone = value && !strtok_r(NULL, " \t\r", &line);

		number++;
		if (alone && strcmp(kind, "program") == 0)
			strv_push(&detector->programs, value);
		else if (alone && strcmp(kind, "host") == 0 && is_host(value))
			strv_push(&detector->names, value);
		else if (kind && *kind != '#')
			return fail(err, EINVAL,
				    "%s:%u: expected \"program PATTERN\" or \"host NAME[:PORT]\"",
				    path, number);
	}
	return 0;
}

/* Returns what getaddrinfo() does. */
static int add_host(struct detector *detector, const char *name, bool listed, bool look_up)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM,
					.ai_flags = look_up ? 0 : AI_NUMERICHOST };
	AUTO_FREE char *copy = xstrdup(name);
	struct addrinfo *found;
	uint16_t port = 0;
	int r = getaddrinfo(split_port(copy, &port), NULL, &hints, &found);

	if (r != 0)
		return r;
	for (const struct addrinfo *a = found; a; a = a->ai_next) {
		struct endpoint at;

		if (!endpoint_from_sockaddr(a->ai_addr, &at))
			continue;
		at.port = port;
		ARRAY_PUSH(detector->hosts, detector->n_hosts,
			   (struct watched_host){ xstrdup(name), at, listed });
	}
	freeaddrinfo(found);
	return 0;
}

void detector_resolve(struct detector *detector, bool look_up)
{
	for (size_t i = 0; i < detector->names.n; i++)
		if (add_host(detector, detector->names.v[i], true, look_up) != 0)
			say("%s has no known address, so connections to it are missed",
			    detector->names.v[i]);
	add_host(detector, OLLAMA, false, false);
	for (const struct model_api *api = model_apis; look_up && api->host; api++) {
		if (!strchr(api->host, '*') &&
		    add_host(detector, api->host, false, true) == EAI_AGAIN) {
			say("the resolver does not answer, so connections to model APIs are missed");
			return;
		}
	}
}

const struct watched_host *detector_match_peer(const struct detector *detector,
					       const struct endpoint *peer)
{
	for (size_t i = 0; i < detector->n_hosts; i++) {
		const struct watched_host *host = &detector->hosts[i];

		if (addr_equal(&host->at.addr, &peer->addr) &&
		    (!host->at.port || host->at.port == peer->port))
			return host;
	}
	return NULL;
}

void detector_free(struct detector *detector)
{
	for (size_t i = 0; i < detector->n_hosts; i++)
		free(detector->hosts[i].name);
	free(detector->hosts);
	strv_free(&detector->programs);
	strv_free(&detector->names);
}
