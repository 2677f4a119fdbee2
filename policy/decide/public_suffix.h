/* Domains under which anybody can have a name, such as co.uk and github.io. */
#pragma once

enum suffix_answer {
	SUFFIX_NONE,	/* the domain has one owner */
	SUFFIX_PUBLIC,	/* it is a public suffix, or has one beneath it, as amazonaws.com does */
	SUFFIX_UNKNOWN, /* libpsl or the list is not installed */
};

/* The first call loads libpsl and the Public Suffix List, so a run with no wildcard never does. */
enum suffix_answer public_suffix_within(const char *domain);
