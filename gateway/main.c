/* agentrun-gateway: the router of a run that has a [service]. No other run pays for OpenSSL. */
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>

#include "base/ca_bundles.h"
#include "gateway/negotiate/negotiate.h"
#include "gateway/recording/recording.h"
#include "gateway/tls/tls.h"
#include "router/router.h"

static int open_gateway(struct error *err)
{
	AUTO_BUF struct buf pem = { 0 };
	int system = -1;

	if (!authority_create(router.run_id, &pem))
		return fail(err, EIO, "cannot make the run's certificate authority: %s",
			    ERR_reason_error_string(ERR_peek_error()) ?: "OpenSSL failed");
	channel_send(ROUTER_AUTHORITY, pem.data, pem.len);

	for (size_t i = 0; i < ARRAY_LEN(bundles) && system < 0; i++)
		system = open(bundles[i], O_RDONLY | O_CLOEXEC);
	if (system >= 0)
		anchors_add_file(system);
	anchors_add_file(ROUTER_CA_FD);
	return 0;
}

int main(int argc, char **argv)
{
	static const struct gateway gateway = { open_gateway, client_start, client_wind_down,
						client_free, close_idle_connections };

	/* TLS fetches its ciphers from a provider, and needs no table of their old names. */
	if (!OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT |
					 OPENSSL_INIT_NO_ADD_ALL_CIPHERS,
				 NULL))
		channel_fail("cannot start OpenSSL");
	upstream_origin = &connecting_origin;
	authority_prepare(); /* while the supervisor is still planning */
	if (argc > 1)
		(strcmp(argv[1], "record") == 0 ? recorder_start : player_start)();
	router_run(&gateway);
}
