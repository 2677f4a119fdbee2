/*
 * How keys are declared. A section is a table of keys in policy/keys/SECTION.c, listed in
 * sections.c. A key is one row: its name, its type, its field and its flags. Reading, --set,
 * printing, freeing and the egress hash all walk these tables.
 */
#pragma once

#include <stddef.h>

#include "policy/policy.h"

struct key;
struct loading;

/* Where a value was written. */
struct source {
	struct policy *policy;
	const char *dir;    /* relative paths start here; may be NULL */
	const char *origin; /* "FILE:LINE", or the flag */
	bool literal;	    /* a flag's argument: the shell has dealt with quotes */
	bool resolved;	    /* from policy_format(): expand nothing, read no file */

	const char *file;	     /* the real path, if it is a file */
	const struct source *parent; /* the one whose `extends` led here */
	struct loading *loading;     /* shared by a file and all that it extends */
};

/* One item of a key's value: not empty and, unless the type says `quoted`, free of quotes. */
struct value {
	const char *text;
	const struct key *key;
	const struct source *source;
	const char *previous; /* the item before it on its line, or NULL */
};

enum split {
	SPLIT_NONE,
	SPLIT_PATHS, /* at commas outside quotes */
	SPLIT_WORDS, /* at every comma; quotes mean nothing */
};

struct key_type {
	enum split split;
	bool adds;	/* a list: values add up, and an empty one clears it */
	bool quoted;	/* parse() sees the quotes, and calls syntax_unquote() on the parts */
	bool free_text; /* "#word" is no comment */
	bool shell;	/* quotes are the shell's, unless one pair holds the whole value */
	/*
	 * A value that starts with this, which may be "", holds paths or data: a no-break space in
	 * it stays what it is. Elsewhere, outside quotes, such a space parts two words.
	 */
	const char *verbatim;

	/* The message need not say where, or for which key. */
	int (*parse)(const struct value *v, void *field, struct error *err);
	/* Adds each item as it would be written in a file. */
	void (*format)(const struct key *key, const void *field, struct strv *out);
	/* Adds each item as it is hashed, which must never change. NULL: as format(). */
	void (*canonical)(const struct key *key, const void *field, struct strv *out);
	/* Frees and empties the field. May be NULL. */
	void (*clear)(void *field);
};

enum {
	/* Counts for the egress hash. Its default must add no item, or old hashes would change. */
	KEY_EGRESS = 1 << 0,
	KEY_MAY_BE_EMPTY = 1 << 1, /* not a list, but an empty value unsets it */
	KEY_FIRST = 1 << 2,	   /* applied before the other keys of its file */
	/*
	 * Printed only if it is not at its default. Every key that is newer than the first release
	 * needs this, since a supervisor that outlasts an upgrade must be able to read a new phase.
	 */
	KEY_OMIT_DEFAULT = 1 << 3,
};

struct key {
	const char *name;
	const struct key_type *type;
	size_t offset; /* of the field, in the section's struct */
	unsigned flags;
	const void *arg; /* for the type */
};

struct section {
	const char *name;
	size_t offset;		/* of its struct, in struct policy */
	const struct key *keys; /* ends with an empty row */
	/* From policy_finish(). May be NULL. */
	int (*finish)(struct policy *p, struct error *err);
	/* For a section that repeats, as [service NAME], `offset` is that of a struct entries. */
	size_t entry_size;
};

extern const struct section section_policy, section_sandbox, section_files, section_env,
	section_limits, section_network, section_service, section_monitor;

/* All sections, in the order of printing. Ends with NULL. */
extern const struct section *const policy_sections[];

/* The structs of a section that repeats. Each starts zeroed, and begins with `char *name`. */
struct entries {
	void **v;
	size_t n;
};

/* One section of one policy: [network], or one [service NAME]. */
struct part {
	const struct section *section;
	const char *name; /* NULL unless the section repeats */
	void *base;	  /* the struct that holds its keys' fields */
	size_t next_section, next_entry;
};

/* Steps through all parts. `part` starts as { 0 }. */
bool part_next(const struct policy *p, struct part *part);

/* Finds "network", "service NAME" or "service.NAME", and adds the entry if it is new. */
MUST_CHECK int part_open(struct policy *p, const char *header, struct part *out, struct error *err);

/* Takes away every entry of a section that repeats. */
void entries_clear(struct entries *entries, const struct section *s);

/* Frees what all the keys hold, and the entries. */
void parts_free(struct policy *p);

/* Ignores letter case, and names the nearest match when it fails. `s` may be NULL. */
MUST_CHECK int key_find(const struct section *s, const char *name, const struct key **out,
			struct error *err);

/* Applies a key's whole value, which has no comment, to a part's `base`. */
MUST_CHECK int key_apply(const struct key *key, void *base, const char *written,
			 const struct source *source, struct error *err);

/* Applies "section.key" = `text` to the source's policy. */
MUST_CHECK int key_set(const char *name, const char *text, const struct source *source,
		       struct error *err);

/* Adds the key's items to `out`, as they would be written in a file. */
void key_format(const struct key *key, const void *base, struct strv *out);

/* The VALUE of a rule that is spelled "KEY = VALUE". */
const char *key_value_in(const struct key *key, const char *rule);

/* types.c: the types of value that any section may use. Each comment gives the field's C type. */
extern const struct key_type type_text;	    /* char * */
extern const struct key_type type_command;  /* the same, for /bin/sh */
extern const struct key_type type_paths;    /* struct strv, of host paths */
extern const struct key_type type_choice;   /* an enum; `arg` is its words, ending with NULL */
extern const struct key_type type_duration; /* uint64_t, in ms; may be zero */
extern const struct key_type type_timeout;  /* uint64_t, in ms; above zero, or LIMIT_NONE */
extern const struct key_type type_count;    /* uint64_t; or LIMIT_NONE */
extern const struct key_type type_size;	    /* uint64_t, in bytes; above zero, or LIMIT_NONE */
extern const struct key_type type_secret;   /* struct service_secret */

/* struct rules. With this `arg`, each is read as in `allow`. */
extern const struct key_type type_rules;
extern const struct rule_kind rules_that_open;

/* Parts for other types. */
void type_format_text(const struct key *key, const void *field, struct strv *out);
void type_clear_text(void *field);
int type_parse_unique(const struct value *v, void *field, struct error *err); /* into a strv */
void type_format_strv(const struct key *key, const void *field, struct strv *out);
void type_clear_strv(void *field);
