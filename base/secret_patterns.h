/*
 * Recognising credentials by name and by shape. Each function returns static text that says what
 * kind it saw, never the value; or NULL. They find what is commonly left lying about, not what
 * somebody has tried to hide.
 */
#pragma once

#include <stddef.h>

/* For "NAME=VALUE". */
const char *credential_in_variable(const char *entry);

/* For "Name: value". */
const char *credential_in_header(const char *header);

/* For the start of a file, if its name is that of a file of variables, such as ".env". */
const char *credential_in_dotenv(const char *path, const char *bytes, size_t len);

/* For a file that is not empty, by its path alone. */
const char *credential_in_path(const char *path);

/* For any bytes, in linear time. */
const char *credential_in_text(const char *text, size_t len);
