#include "router/upstream/private.h"

#include <string.h>

#include "base/text.h"
#include "policy/decide/name.h"
#include "protocol/network.h"

struct span {
	const char *at, *end;
};

static bool is_blank(char c)
{
	return c == ' ' || c == '\t' || c == '\r';
}

/* Takes the next word off @line. It is empty at the end, and at a comment. */
static struct span next_word(struct span *line)
{
	struct span word;

	while (line->at < line->end && is_blank(*line->at))
		line->at++;
	word.at = line->at;
	while (line->at < line->end && !is_blank(*line->at) && *line->at != '#')
		line->at++;
	word.end = line->at;
	return word;
}

static bool next_line(struct span *text, struct span *line)
{
	const char *newline;

	if (text->at == text->end)
		return false;
	newline = memchr(text->at, '\n', (size_t)(text->end - text->at));
	*line = (struct span){ text->at, newline ?: text->end };
	text->at = newline ? newline + 1 : text->end;
	return true;
}

/* False at the end of @line. A word that is too long for any use here reads as empty. */
static bool take_word(struct span *line, char out[static NAME_TEXT_MAX + 1])
{
	struct span word = next_word(line);
	size_t len = (size_t)(word.end - word.at);

	if (len > NAME_TEXT_MAX || memchr(word.at, '\0', len))
		len = 0;
	memcpy(out, word.at, len);
	out[len] = '\0';
	return word.at < word.end;
}

static bool line_gives(struct span line, const char *name, struct addr *out)
{
	char address[NAME_TEXT_MAX + 1], word[NAME_TEXT_MAX + 1], alias[NAME_TEXT_MAX];

	take_word(&line, address);
	while (take_word(&line, word))
		if (name_normalise(word, strlen(word), alias) && strcmp(alias, name) == 0)
			return addr_parse(address, out);
	return false;
}

size_t hosts_find(const char *text, size_t len, const char *name, struct addr *out, size_t max)
{
	struct span rest = { text, len ? text + len : text }, line;
	size_t found = 0;

	while (found < max && next_line(&rest, &line))
		found += line_gives(line, name, &out[found]);
	return found;
}

static void read_server(struct span line, struct resolv_conf *conf)
{
	struct endpoint server = { .port = NETNS_DNS_PORT };
	char word[NAME_TEXT_MAX + 1];

	if (take_word(&line, word) && addr_parse(word, &server.addr) &&
	    conf->n_servers < RESOLV_CONF_SERVERS_MAX)
		conf->servers[conf->n_servers++] = server;
}

static void read_domains(struct span line, struct resolv_conf *conf)
{
	char word[NAME_TEXT_MAX + 1];

	conf->n_domains = 0;
	while (conf->n_domains < RESOLV_CONF_DOMAINS_MAX && take_word(&line, word))
		conf->n_domains +=
			name_normalise(word, strlen(word), conf->domains[conf->n_domains]);
}

static void read_options(struct span line, struct resolv_conf *conf)
{
	char word[NAME_TEXT_MAX + 1];
	uint64_t ndots;

	while (take_word(&line, word))
		if (text_to_u64(text_after(word, "ndots:") ?: "", UINT8_MAX, &ndots))
			conf->ndots = ndots;
}

void resolv_conf_parse(const char *text, size_t len, struct resolv_conf *out)
{
	struct span rest = { text, text + len }, line;
	char keyword[NAME_TEXT_MAX + 1];

	out->n_servers = out->n_domains = 0;
	out->ndots = 1;
	while (next_line(&rest, &line)) {
		take_word(&line, keyword);
		if (strcmp(keyword, "nameserver") == 0)
			read_server(line, out);
		else if (strcmp(keyword, "search") == 0 || strcmp(keyword, "domain") == 0)
			read_domains(line, out);
		else if (strcmp(keyword, "options") == 0)
			read_options(line, out);
	}
}
