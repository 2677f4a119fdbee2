/* What one of the doctor's checks found. */
#pragma once

enum health {
	HEALTH_OK,
	HEALTH_NOTE,	/* runs work, with something missing that the user should know of */
	HEALTH_FAIL,	/* runs cannot start */
	HEALTH_SKIPPED, /* an earlier failure kept it from being tried */
};

struct finding {
	const char *check; /* a stable name, such as "userns" */
	enum health health;
	char detail[512];
	char fix[1024]; /* empty if there is nothing to do; may hold several lines */
};
