/* The types of value that any section may use. Each comment gives the field's C type. */
#pragma once

#include "policy/keys/key.h"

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
