# Compatibility with the releases in releases.txt; tests/README.md describes it.

RELEASES ?= $(shell sed 's/\#.*//' tests/compat/releases.txt)
RUN_RELEASE = AGENTRUN_BUILD=$(BUILD) tests/compat/run-release
RELEASE_FLAGS = -q -n $(JOBS) --dist worksteal -m 'not slow' $(PYTEST_FLAGS)

.PHONY: check-compat check-compat-stored check-compat-python check-compat-e2e

# The parts run in turn, since each takes all the cores.
check-compat:
	@scripts/install-packages build demo test
	@$(MAKE) $(SUBMAKE_FLAGS) all
	@$(MAKE) --no-print-directory -j1 --keep-going \
		check-compat-stored check-compat-python check-compat-e2e

check-compat-stored: all
	trees=$$(for release in $(RELEASES); do scripts/release-tree $$release || exit; done) && \
		AGENTRUN_RELEASE_TREES=$$trees $(RUN_PYTEST) tests/compat

check-compat-python: all
	$(foreach release,$(RELEASES),$(RUN_RELEASE) --present-package $(release) $(RELEASE_FLAGS) \
		-k test_python &&) true

check-compat-e2e: all
	$(foreach release,$(RELEASES),$(RUN_RELEASE) $(release) $(RELEASE_FLAGS) &&) true
