#include "overlay/trust/private.h"

#include <string.h>

#include "base/text.h"

#define PEM_BODY "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/= \t\r\n"

const char *pem_next(const char **text, size_t *len)
{
	const char *body;

	while ((body = strstr(*text, PEM_BEGIN))) {
		body += strlen(PEM_BEGIN);
		*len = strspn(body, PEM_BODY);
		*text = body + *len;
		if (text_after(*text, PEM_END))
			return body;
	}
	return NULL;
}
