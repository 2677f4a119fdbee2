/* What is taken out of a request before any hook, the record or the origin sees it. Pure. */
#pragma once

#include "gateway/exchange/message.h"
#include "policy/decide/service.h"

/*
 * Drops the client's own credentials, unless @service passes them, and the fields with which a
 * server could be told another host or path. False if the request names a second method.
 */
MUST_CHECK bool scrub_request(struct request *request, const struct service *service);
