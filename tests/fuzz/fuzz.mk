# The fuzz targets; tests/README.md describes them. `make replay/NAME` replays one corpus.

FUZZ_TARGETS = $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_CC ?= $(shell command -v clang-14 || echo clang)
FUZZ_BUILD = BUILD=build-fuzz SANITIZE=1 CC=$(FUZZ_CC) \
	CFLAGS='-gline-tables-only -Wno-unknown-warning-option -fsanitize=fuzzer-no-link'
FUZZ_PARTS = $(OBJ)/tests/fuzz/fuzz_%.o $(OBJ)/tests/fuzz/shared.a $(call archives,docker gateway router init) \
	$(LAUNCHER_ARCHIVES)
FUZZ_LIBS := -pthread -lm $(shell $(PKG_CONFIG) --libs $(PACKAGES) 2>/dev/null)
REPLAYS = $(addprefix replay/,$(FUZZ_TARGETS))

.PHONY: fuzz check-corpora $(REPLAYS)

$(OBJ)/tests/fuzz/shared.a: $(patsubst %.c,$(OBJ)/%.o,\
		$(filter-out tests/fuzz/fuzz_% %/replay.c,$(wildcard tests/fuzz/*.c)))
	@rm -f $@ && $(AR) rcsT $@ $^

$(BUILD)/fuzz/%: $(FUZZ_PARTS)
	$(call link,$(SANITIZERS) -fsanitize=fuzzer $(FUZZ_LIBS))

$(BUILD)/replay/%: $(OBJ)/tests/fuzz/replay.o $(FUZZ_PARTS)
	$(call link,$(SANITIZERS) $(FUZZ_LIBS))

$(REPLAYS): replay/%: $(BUILD)/replay/%
	@ASAN_OPTIONS=abort_on_error=1 UBSAN_OPTIONS=abort_on_error=1 \
		$< tests/fuzz/seeds/$*.txt $(wildcard tests/fuzz/corpus/$*.txt)

check-corpora: $(REPLAYS)

fuzz:
	@scripts/install-packages build fuzz
	@$(MAKE) $(SUBMAKE_FLAGS) $(FUZZ_BUILD) $(addprefix build-fuzz/fuzz/,$(or $(FUZZ),$(FUZZ_TARGETS)))
	python3 tests/fuzz/campaign.py --jobs $(JOBS) $(FUZZ_FLAGS) $(FUZZ)
