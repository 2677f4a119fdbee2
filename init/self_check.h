/* The parts of a launch's self-check that only a process inside can make. */
#pragma once

#include <linux/filter.h>

#include "base/cleanup.h"
#include "base/error.h"

/* Fails if init has inherited any descriptor but those of protocol/init.h. */
MUST_CHECK int self_check_descriptors(struct error *err);

/* Installs the filter, and fails with errno set unless the kernel then counts one more. */
MUST_CHECK int self_check_install_filter(const struct sock_fprog *filter);
