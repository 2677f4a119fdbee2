#pragma once

#include "docker/engine.h"

/* The Id and Config of what inspect would answer. A root is "image:" and that Id. Waits. */
MUST_CHECK int images_find(const char *what, json_t **image, struct error *err);

/* A new array of the rows of GET /images/json. Waits. */
MUST_CHECK int images_summarise(json_t **all, struct error *err);
