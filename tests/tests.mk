# Tests, linters, the demo and the benchmarks; tests/README.md describes them.
#
# A target that needs packages installs them and then builds in a second make, because the first has
# already asked pkg-config about libraries that were not there.

JOBS ?= $(shell nproc)
PYTEST_FLAGS ?=
CLANG_FORMAT ?= $(shell command -v clang-format-14 || echo clang-format)
CLANG_TIDY ?= $(shell command -v clang-tidy-14 || echo clang-tidy)

SUBMAKE_FLAGS = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))
UNPACK_GVISOR = scripts/unpack-packages --alone --suite trixie $$(dpkg --print-architecture) gvisor >/dev/null
UNPACK_DOCKER = scripts/unpack-packages --alone --suite trixie $$(dpkg --print-architecture) docker-cli >/dev/null
UNPACK_GH = scripts/unpack-packages --alone $$(dpkg --print-architecture) gh >/dev/null
UNPACK_REGISTRY = scripts/unpack-packages --alone $$(dpkg --print-architecture) registry >/dev/null
RUN_PYTEST = AGENTRUN_BUILD=$(BUILD) tests/run -q -n $(JOBS) --dist worksteal $(PYTEST_FLAGS)

.PHONY: check check-e2e check-slow check-setups check-interop sanitize demo bench
.PHONY: check-everyday check-parity check-vm check-apparmor check-arm64
.PHONY: lint lint-format lint-tidy lint-probes lint-python

check:
	@scripts/install-packages build demo test
	@$(UNPACK_REGISTRY)
	@$(UNPACK_GVISOR)
	@$(UNPACK_DOCKER)
	@$(MAKE) $(SUBMAKE_FLAGS) all check-unit check-corpora
	@$(MAKE) $(SUBMAKE_FLAGS) check-e2e

check-e2e: all
	$(RUN_PYTEST) -m 'not slow'

check-slow:
	@scripts/install-packages build demo test slow
	@$(UNPACK_REGISTRY)
	@$(UNPACK_GVISOR)
	@$(UNPACK_DOCKER)
	@$(UNPACK_GH)
	@scripts/unpack-packages --debs $$(dpkg --print-architecture) mirror >/dev/null
	@scripts/debian-root && scripts/debian-root services
	@$(MAKE) $(SUBMAKE_FLAGS) all
	$(RUN_PYTEST) -m slow

check-setups:
	@scripts/install-packages build demo test
	@$(UNPACK_GVISOR)
	@$(MAKE) $(SUBMAKE_FLAGS) all
	$(RUN_PYTEST) -m 'not slow' --setups=all

check-interop:
	@scripts/install-packages build demo test slow http2
	@$(UNPACK_REGISTRY)
	@$(UNPACK_GVISOR)
	@scripts/venv mcp >/dev/null && scripts/task-sets census >/dev/null
	@scripts/venv litellm >/dev/null
	@scripts/venv docker >/dev/null && scripts/docker-clients docker-clients >/dev/null
	@scripts/unpack-packages --alone $$(dpkg --print-architecture) busybox >/dev/null
	@scripts/venv model-clients >/dev/null && scripts/npm-tree agents >/dev/null
	@scripts/venv aider >/dev/null && scripts/venv uv >/dev/null && scripts/npm-tree pair-agents >/dev/null
	@for name in inspect harbor; do venv=$$(scripts/venv $$name) && \
		"$$(scripts/venv lint)/bin/mypy" --python-version 3.12 --cache-dir $(BUILD)/mypy-$$name \
		--python-executable "$$venv/bin/python" integrations/python/agentrun/$$name.py || exit; done
	@scripts/debian-root && scripts/debian-root services
	@scripts/unpack-packages --alone $$(dpkg --print-architecture) netcat >/dev/null
	@scripts/unpack-packages --alone $$(dpkg --print-architecture) nghttpd >/dev/null
	@scripts/go-programs interop >/dev/null
	@$(MAKE) $(SUBMAKE_FLAGS) all
	$(RUN_PYTEST) tests/interop

check-everyday:
	@scripts/install-packages build demo test everyday
	@scripts/unpack-packages --alone $$(dpkg --print-architecture) sshd >/dev/null
	@scripts/unpack-packages --alone $$(dpkg --print-architecture) squid >/dev/null
	@scripts/unpack-packages --alone $$(dpkg --print-architecture) firefox >/dev/null
	@scripts/unpack-packages --alone $$(dpkg --print-architecture) file-tools >/dev/null
	@scripts/venv uv >/dev/null && scripts/npm-tree pnpm >/dev/null
	@$(MAKE) $(SUBMAKE_FLAGS) all
	$(RUN_PYTEST) tests/everyday

SUITES = cpython go libuv psutil mcp

check-parity:
	@scripts/install-packages build demo test cmake
	@for suite in $(SUITES); do scripts/parity-suite $${suite%%:*} >/dev/null || exit; done
	@$(MAKE) $(SUBMAKE_FLAGS) --silent all
	@python=$$(scripts/venv test)/bin/python && AGENTRUN_BUILD=$(BUILD) \
		"$$python" tests/lab "$$python" tests/parity $(SUITES)

VM_TESTS ?= $(shell grep ^tests/ tests/vm/core.txt)
VM_PYTEST = PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 /python/bin/python3 tests/lab /python/bin/python3 \
	-m pytest -p pytest_timeout -q $(PYTEST_FLAGS) $(VM_TESTS)

check-vm:
	@scripts/install-packages build demo test vm
	@$(MAKE) $(SUBMAKE_FLAGS) all
	@tests/vm/boot $$(dpkg --print-architecture) $(BUILD) $(VM_PYTEST)
	$(if $(filter file,$(origin VM_TESTS)),@$(MAKE) $(SUBMAKE_FLAGS) check-apparmor)

# User namespaces are mediated from Linux 6.7 and AppArmor 4, which Debian 12 lacks.
check-apparmor:
	@VM_SUITE=trixie $(MAKE) $(SUBMAKE_FLAGS) check-vm VM_TESTS=tests/vm/test_apparmor.py

check-arm64:
	@scripts/install-packages vm
	@$(MAKE) $(SUBMAKE_FLAGS) arm64
	@tests/vm/boot arm64 build-arm64 $(VM_PYTEST)

sanitize:
	@$(MAKE) $(SUBMAKE_FLAGS) SANITIZE=1 check

demo:
	@scripts/install-packages build demo
	@$(MAKE) $(SUBMAKE_FLAGS) --silent all
	@python3 demo/demo.py $(BUILD)/bin/agentrun

$(BUILD)/tests/floor: $(OBJ)/tests/bench/floor.o $(call archives,netns base)
	$(call link,$(SANITIZERS) -pthread $(call embedded,$(LAUNCHER_PACKAGES)))

bench:
	@scripts/install-packages build bench
	@scripts/debian-root
	@$(UNPACK_REGISTRY)
	@$(UNPACK_GVISOR)
	@scripts/npm-tree srt >/dev/null && scripts/docker-clients docker-clients >/dev/null
	@scripts/venv docker >/dev/null
	@$(MAKE) $(SUBMAKE_FLAGS) --silent all $(BUILD)/tests/floor
	@python=$$(scripts/venv test)/bin/python && AGENTRUN_BUILD=$(BUILD) \
		"$$python" tests/lab "$$python" tests/bench --json $(BUILD)/bench.json $(BENCH)

# FILES narrows any of the lint targets: make lint FILES=router/main.c
PROBE_SOURCES := $(shell find tests -name '*.c' -not -name 'test_*' -not -path 'tests/fuzz/*')
PYTHON_FILES = $(shell find * -name '*.py' -not -path 'build*' -not -path '*/.*')
FILES = $(sort $(C_SOURCES) $(C_HEADERS) $(shell find tests -name '*.[ch]') $(PYTHON_FILES))
LINT_C = $(filter %.c %.h,$(FILES))
LINT_PYTHON = $(filter %.py,$(FILES))
LINT_TYPED = $(filter-out tests/% %/conftest.py,$(LINT_PYTHON))
LINT_PROBES = $(filter $(PROBE_SOURCES),$(FILES))

lint:
	@scripts/install-packages build lint
	@$(MAKE) $(SUBMAKE_FLAGS) --keep-going lint-format lint-python lint-probes lint-tidy

lint-format:
	@echo "clang-format: $(words $(LINT_C)) files"
	@$(if $(LINT_C),$(CLANG_FORMAT) --dry-run --Werror $(LINT_C))

# The analyzer's budget for a function is a tenth of its default, which keeps this to a minute or so.
TIDY_FLAGS = -std=gnu11 -Wall -Wextra -Wno-unused-parameter \
	-Xclang -analyzer-config -Xclang max-nodes=22500

lint-tidy: $(addprefix tidy/,$(filter %.c,$(FILES)))
	@echo "clang-tidy: $(words $^) files"

tidy/%.c:
	@report=$$($(CLANG_TIDY) --quiet $*.c -- $(ALL_CPPFLAGS) $(TIDY_FLAGS) 2>&1) || \
		{ printf '%s\n' "$$report"; exit 1; }

# The tests compile these themselves, so WERROR=1 never sees them.
lint-probes:
	@$(foreach file,$(LINT_PROBES),\
		$(CC) $(ALL_CPPFLAGS) -std=gnu11 -O2 -Wall -Wextra -Wno-unused-parameter -Werror -S -o /dev/null $(file) &&) true

lint-python:
	@echo "ruff: $(words $(LINT_PYTHON)) files; mypy: $(words $(LINT_TYPED))"
	@tools=$$(scripts/venv lint)/bin $(if $(LINT_PYTHON),\
		&& "$$tools/ruff" check --quiet $(LINT_PYTHON) \
		&& "$$tools/ruff" format --quiet --diff $(LINT_PYTHON)) \
		$(if $(LINT_TYPED),&& "$$tools/mypy" --no-error-summary $(LINT_TYPED))

include tests/compat/compat.mk tests/fuzz/fuzz.mk
