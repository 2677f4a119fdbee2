#include "gateway/tls/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "gateway/tls/connection.h"
#include "router/audit.h"
#include "router/router.h"
#include "router/sniff/name_check.h"

static const char *const protocols[] = {
	[0] = "",
	[VERSION_HTTP1] = "\x08http/1.1",
	[VERSION_HTTP2] = "\x02h2",
	[VERSION_ANY] = "\x02h2\x08http/1.1",
};

static void require(bool ok)
{
	if (!ok)
		channel_fail("cannot set up TLS: %s",
			     ERR_reason_error_string(ERR_peek_error()) ?: "out of memory");
}

static SSL_CTX *new_context(const SSL_METHOD *method)
{
	SSL_CTX *context = SSL_CTX_new(method);

	require(context && SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION));
	/* Many peers close without a word. HTTP's own framing shows what was cut short. */
	SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF |
					     SSL_OP_NO_TICKET);
	SSL_CTX_set_mode(context, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_NO_AUTO_CHAIN);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_read_ahead(context, 1);
	SSL_CTX_set_default_read_buffer_len(context, CONNECTION_BACKLOG);
	return context;
}

static int on_server_name(SSL *ssl, int *alert, void *arg)
{
	const char *asked = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
	const struct tls_pose *pose = SSL_get_app_data(ssl);
	const struct target *target = pose->target;
	struct verdict verdict;
	char name[NAME_TEXT_MAX], text[AUDIT_TARGET_MAX];
	json_t *event;

	if (!asked || !target->name ||
	    (name_normalise(asked, strlen(asked), name) && strcmp(name, target->name) == 0))
		return SSL_TLSEXT_ERR_OK;
	verdict = name_check_verdict(target, asked, REASON_SNI);
	event = audit_decision("connect", audit_target(target, text), &verdict);
	audit_set_text(event, "name", asked);
	denial_record(event);
	*alert = SSL_AD_UNRECOGNIZED_NAME;
	return SSL_TLSEXT_ERR_ALERT_FATAL;
}

static int on_protocols(SSL *ssl, const unsigned char **out, unsigned char *out_len,
			const unsigned char *offered, unsigned len, void *arg)
{
	const struct tls_pose *pose = SSL_get_app_data(ssl);
	/* Tools that exist to speak HTTP/2, such as h2load, still list its drafts. */
	unsigned preferred = memmem(offered, len, "\x05h2-1", 5) ? VERSION_HTTP2 : pose->preferred;
	const char *const choices[] = { protocols[preferred], protocols[VERSION_ANY] };

	for (size_t i = 0; i < ARRAY_LEN(choices); i++)
		if (SSL_select_next_proto(
			    (unsigned char **)out, out_len, (const unsigned char *)choices[i],
			    (unsigned)strlen(choices[i]), offered, len) == OPENSSL_NPN_NEGOTIATED)
			return SSL_TLSEXT_ERR_OK;
	return SSL_TLSEXT_ERR_NOACK;
}

SSL *tls_accept(const struct tls_pose *pose)
{
	static SSL_CTX *context;
	SSL *ssl;

	if (!context) {
		context = new_context(TLS_server_method());
		SSL_CTX_set_num_tickets(context, 0);
		SSL_CTX_set_tlsext_servername_callback(context, on_server_name);
		SSL_CTX_set_alpn_select_cb(context, on_protocols, NULL);
	}
	ssl = SSL_new(context);
	require(ssl && SSL_set_app_data(ssl, (void *)pose) && authority_certify(ssl, pose->target));
	SSL_set_accept_state(ssl);
	return ssl;
}

static bool expect_peer(SSL *ssl, const struct target *upstream)
{
	X509_VERIFY_PARAM *check = SSL_get0_param(ssl);
	char address[ADDR_TEXT_MAX];

	X509_VERIFY_PARAM_set_hostflags(check, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	if (!upstream->name)
		return X509_VERIFY_PARAM_set1_ip_asc(check, addr_format(&upstream->addr, address));
	return X509_VERIFY_PARAM_set1_host(check, upstream->name, 0) &&
	       SSL_set_tlsext_host_name(ssl, upstream->name);
}

/* There is none to give, but the question is noted. */
static int on_certificate_request(SSL *ssl, X509 **certificate, EVP_PKEY **key)
{
	SSL_set_app_data(ssl, ssl);
	return 0;
}

SSL *tls_connect(const struct target *upstream, unsigned versions)
{
	static SSL_CTX *context;
	SSL *ssl;

	if (!context) {
		context = new_context(TLS_client_method());
		SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
		SSL_CTX_set_cert_verify_callback(context, anchors_verify, NULL);
		/* A `ca` may be an intermediate. */
		X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
		SSL_CTX_set_client_cert_cb(context, on_certificate_request);
	}
	ssl = SSL_new(context);
	require(ssl && expect_peer(ssl, upstream));
	require(SSL_set_alpn_protos(ssl, (const unsigned char *)protocols[versions],
				    (unsigned)strlen(protocols[versions])) == 0);
	SSL_set_connect_state(ssl);
	return ssl;
}

bool tls_distrusted(const SSL *ssl)
{
	return ssl && SSL_get_verify_result(ssl) != X509_V_OK;
}

unsigned tls_version(const SSL *ssl)
{
	const unsigned char *name = NULL;
	unsigned len = 0;

	if (ssl)
		SSL_get0_alpn_selected(ssl, &name, &len);
	if (len == 0)
		return 0;
	return len == 2 && memcmp(name, "h2", len) == 0 ? VERSION_HTTP2 : VERSION_HTTP1;
}

bool tls_wants_certificate(const SSL *ssl)
{
	return ssl && SSL_get_app_data(ssl);
}
