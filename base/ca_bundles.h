/* Where distributions keep their bundle of trusted certificates. */
#pragma once

/* The time of a bundle in a writable root that a run's certificates were added to. A new image does
 * not take such a file, and any write to it gives it another time. */
#define CA_EXTENDED_SECONDS 172801

__attribute__((unused)) static const char *const bundles[] = {
	"/etc/ssl/certs/ca-certificates.crt",
	"/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/ssl/ca-bundle.pem",
	"/etc/ssl/cert.pem",
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
	"/etc/pki/ca-trust/extracted/openssl/ca-bundle.trust.crt",
	"/var/lib/ca-certificates/ca-bundle.pem",
};
