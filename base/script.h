/* What it takes to run a file of the host's. */
#pragma once

#include <stdbool.h>

bool script_is_program(const char *path);

/* Whether it is in the system's folders that every sandbox on the host's root has. */
bool script_is_in_system(const char *path);

/* The program that a script's first line names, also by way of env, to be freed; or NULL. */
char *script_interpreter(const char *path);
