# Each folder becomes one archive, and each program links only the archives on its side of the trust
# boundary, in the order of the arrows between the folders.
# $(BUILD) is laid out as the installed tree, so its programs run where they are.

VERSION = 0.1.0
PREFIX ?= /usr/local
BUILD ?= $(if $(SANITIZE),build-sanitize,build)
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g
SYSROOT =
EMULATOR =

WARNINGS = -Wall -Wextra -Wno-unused-parameter -Wshadow -Wformat=2 -Wno-format-truncation -Wundef \
	-Wstrict-prototypes -Wmissing-prototypes -Wvla $(if $(WERROR),-Werror)
HARDENING = -fPIC -fstack-protector-strong -fstack-clash-protection \
	$(if $(SANITIZE),,-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
SANITIZE_OPT = -O1
SANITIZERS = $(if $(SANITIZE),$(SANITIZE_OPT) -fsanitize=address -fsanitize=undefined \
	-fno-sanitize-recover=all -fno-omit-frame-pointer)

# Debian 12 has llhttp only as C sources.
LLHTTP_SOURCES := $(shell $(PKG_CONFIG) --exists libllhttp || ls $(SYSROOT)/usr/share/llhttp/*.c 2>/dev/null)
LLHTTP_CPPFLAGS = $(if $(LLHTTP_SOURCES),-isystem $(SYSROOT)/usr/share/include/llhttp -DLLHTTP_STRICT_MODE=1)

LAUNCHER_PACKAGES = libevent_core jansson inih libsodium libnl-route-3.0 libcap libmd
ROUTER_PACKAGES = libevent_core jansson inih libsodium libcares libnl-3.0 libcap
GATEWAY_PACKAGES = $(ROUTER_PACKAGES) libssl libcrypto zlib libzstd libnghttp2 \
	$(if $(LLHTTP_SOURCES),,libllhttp)
TOOLS_PACKAGES = $(KEYS_PACKAGES) libmd libgit2 libarchive zlib yaml-0.1
KEYS_PACKAGES = jansson inih libsodium libcrypto libcap
SECCOMP_PACKAGES = libseccomp
CDI_PACKAGES = yaml-0.1 jansson
DOCKER_PACKAGES = jansson inih libsodium libcap libmd libarchive zlib $(if $(LLHTTP_SOURCES),,libllhttp)
FETCH_PACKAGES = libcurl jansson libsodium libcap
PACKAGES = $(sort $(CDI_PACKAGES) $(LAUNCHER_PACKAGES) $(TOOLS_PACKAGES) $(GATEWAY_PACKAGES) $(SECCOMP_PACKAGES) \
	$(FETCH_PACKAGES))

libs = $(shell $(PKG_CONFIG) --libs $(1))

# Loading shared libraries would take a fifth of a launch, so the programs on its path take those
# that are installed as archives. OpenSSL stays shared, for its updates. STATIC= turns this off.
STATIC ?= $(if $(SANITIZE),,1)
archive_of = $(filter /%,$(shell $(CC) -print-file-name=lib$(1:-l%=%).a))
embedded = $(foreach lib,$(call libs,$(1)),$(or $(and $(STATIC),$(filter-out $(ALWAYS_SHARED),\
	$(filter -l%,$(lib))),$(call archive_of,$(lib))),$(lib)))
ALWAYS_SHARED = -lssl -lcrypto -lm -lpthread

PACKAGE_CFLAGS := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES) 2>/dev/null))
ALL_CPPFLAGS = -I. -D_GNU_SOURCE -DAGENTRUN_VERSION='"$(VERSION)"' $(PACKAGE_CFLAGS) \
	$(LLHTTP_CPPFLAGS) $(CPPFLAGS)
ALL_CFLAGS = -std=gnu11 $(WARNINGS) $(HARDENING) -ffunction-sections -fdata-sections $(CFLAGS)
ALL_LDFLAGS = -Wl,--as-needed,--gc-sections,-z,relro,-z,now $(LDFLAGS)

FOLDERS = base protocol policy store netns evidence seccomp init router library overlay gateway \
	launcher docker cli include
C_SOURCES := $(sort $(shell find $(wildcard $(FOLDERS)) -name '*.c'))
C_HEADERS := $(sort $(shell find $(wildcard $(FOLDERS)) -name '*.h'))

SHOW = $(if $(findstring s,$(firstword -$(MAKEFLAGS))),:,echo)
OBJ = $(BUILD)/obj
LIBEXEC = $(BUILD)/libexec/agentrun
SHARE = $(BUILD)/share/agentrun
archives = $(patsubst %,$(OBJ)/%.a,$(1))
objects = $(patsubst %.c,$(OBJ)/%.o,$(filter-out %main.c,$(filter $(1)/%,$(C_SOURCES))))

PROGRAMS = $(BUILD)/bin/agentrun $(LIBEXEC)/agentrun-tools $(LIBEXEC)/agentrun-keys \
	$(LIBEXEC)/agentrun-init $(LIBEXEC)/agentrun-helper $(LIBEXEC)/agentrun-cdi $(LIBEXEC)/agentrun-live \
	$(LIBEXEC)/agentrun-router $(LIBEXEC)/agentrun-gateway \
	$(LIBEXEC)/agentrun-seccomp $(LIBEXEC)/agentrun-fetch $(LIBEXEC)/agentrun-task-list \
	$(LIBEXEC)/agentrun-docker $(LIBEXEC)/agentrun-token $(LIBEXEC)/agentrun-history
DATA = $(patsubst configs/%,$(SHARE)/%,$(wildcard configs/*/*)) \
	$(patsubst configs/%.profile,$(SHARE)/%.bpf,$(wildcard configs/seccomp/*.profile))

TEST_PROGRAMS = $(BUILD)/tests/describe

SONAME = libagentrun.so.0
LIBRARY_FILES = $(addprefix $(BUILD)/,lib/$(SONAME) lib/pkgconfig/agentrun.pc include/agentrun.h)

.PHONY: all install clean check-unit arm64 have-packages print-cppflags
.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:

all: $(PROGRAMS) $(DATA) $(LIBRARY_FILES) $(BUILD)/lib/libagentrun.so $(TEST_PROGRAMS)

have-packages:
	@$(PKG_CONFIG) --exists --print-errors $(PACKAGES) || \
		{ echo "To install what the build needs, run: scripts/install-packages build" >&2; exit 1; }

print-cppflags:
	@:$(info $(ALL_CPPFLAGS))

$(OBJ)/%.o: %.c | have-packages
	@mkdir -p $(@D)
	@$(SHOW) "  CC  $<"
	@$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(SANITIZERS) -MMD -MP -c -o $@ $<

# Thin, and made afresh: members keep their paths, so two folders may hold files of one name.
$(OBJ)/%.a: $$(call objects,$$*)
	@mkdir -p $(@D) && rm -f $@ && $(AR) rcsT $@ $^

# Programs must be executable by the reserved uid, whatever the umask.
define link
	@mkdir -p $(@D)
	@$(SHOW) "  LD  $@"
	@$(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) -o $@ $(filter %.o %.a,$^) $(1)
	@chmod 755 $@
endef

LAUNCHER_ARCHIVES = $(call archives,cli launcher overlay library seccomp evidence store netns policy \
	protocol base)

$(BUILD)/bin/agentrun: $(OBJ)/cli/main.o $(LAUNCHER_ARCHIVES)
	$(call link,$(SANITIZERS) -pthread $(call embedded,$(LAUNCHER_PACKAGES)))

# It parses hostile files, so it takes nothing of launcher/.
$(LIBEXEC)/agentrun-tools: $(OBJ)/cli/tools_main.o $(call archives,cli overlay library evidence \
		store policy protocol base)
	$(call link,$(SANITIZERS) -pthread -lm $(call libs,$(TOOLS_PACKAGES)))

$(LIBEXEC)/agentrun-keys: $(OBJ)/cli/keys_main.o $(call archives,cli overlay evidence store policy \
		protocol base)
	$(call link,$(SANITIZERS) $(call libs,$(KEYS_PACKAGES)))

$(LIBEXEC)/agentrun-fetch: $(OBJ)/store/image/pull/fetch/main.o $(call archives,store base)
	$(call link,$(SANITIZERS) -pthread $(call libs,$(FETCH_PACKAGES)))

$(LIBEXEC)/agentrun-token: $(OBJ)/cli/pair/token_main.o $(call archives,cli base)
	$(call link,$(SANITIZERS) $(call libs,$(FETCH_PACKAGES)))

$(LIBEXEC)/agentrun-helper: $(OBJ)/launcher/helper/main.o $(call archives,launcher base)
	$(call link,$(SANITIZERS))

$(LIBEXEC)/agentrun-live: $(OBJ)/overlay/live/main.o $(call archives,overlay evidence store policy \
		protocol base)
	$(call link,$(SANITIZERS) $(call embedded,jansson inih libsodium libcap libmd))

$(LIBEXEC)/agentrun-history: $(OBJ)/overlay/live/history_main.o $(call archives,overlay store base)
	$(call link,$(SANITIZERS) $(call libs,jansson libsodium libgit2))

$(LIBEXEC)/agentrun-cdi: $(OBJ)/launcher/devices/cdi_main.o $(call archives,launcher base)
	$(call link,$(SANITIZERS) $(call embedded,$(CDI_PACKAGES)))

$(LIBEXEC)/agentrun-router: $(OBJ)/router/main.o $(call archives,router policy protocol base)
	$(call link,$(SANITIZERS) $(call embedded,$(ROUTER_PACKAGES)))

$(OBJ)/llhttp/%.o: $(SYSROOT)/usr/share/llhttp/%.c
	@mkdir -p $(@D)
	@$(CC) $(LLHTTP_CPPFLAGS) $(ALL_CFLAGS) $(SANITIZERS) -w -c -o $@ $<

$(OBJ)/gateway.a $(OBJ)/docker.a: $(patsubst $(SYSROOT)/usr/share/%.c,$(OBJ)/%.o,$(LLHTTP_SOURCES))

$(LIBEXEC)/agentrun-gateway: $(OBJ)/gateway/main.o $(call archives,gateway router policy protocol base)
	$(call link,$(SANITIZERS) $(call embedded,$(GATEWAY_PACKAGES)))

$(LIBEXEC)/agentrun-docker: $(OBJ)/docker/main.o $(call archives,docker library evidence store policy \
		protocol base)
	$(call link,$(SANITIZERS) -pthread $(call libs,$(DOCKER_PACKAGES)))

$(LIBEXEC)/agentrun-seccomp: $(OBJ)/seccomp/main.o $(call archives,seccomp base)
	$(call link,$(SANITIZERS) $(call libs,$(SECCOMP_PACKAGES)))

$(LIBEXEC)/agentrun-task-list: $(OBJ)/cli/task_list_main.o $(call archives,base)
	$(call link,$(SANITIZERS))

# The library never exits, so of base/ it takes only what does not allocate.
LIBRARY_LDFLAGS = -shared -Wl,-soname,$(SONAME),--version-script=library/exports.map,-z,defs

$(BUILD)/lib/$(SONAME): $(call objects,library) library/exports.map \
		$(patsubst %,$(OBJ)/base/%.o,cursor error msg transfer)
	$(call link,$(LIBRARY_LDFLAGS) $(SANITIZERS) -pthread $(call libs,jansson))

$(BUILD)/lib/libagentrun.so: | $(BUILD)/lib/$(SONAME)
	@ln -sf $(SONAME) $@

$(BUILD)/lib/pkgconfig/agentrun.pc: library/agentrun.pc Makefile
	@mkdir -p $(@D) && sed 's/@VERSION@/$(VERSION)/' $< >$@

$(BUILD)/include/%: include/%
	@install -D -m 644 $< $@

# Init runs in roots that may hold no library at all. So it is static, which rules ASan out.
INIT_SOURCES = $(filter init/%,$(C_SOURCES)) base/procfs.c protocol/init_list.c \
	$(patsubst %,base/%.c,alloc buf cursor error io msg path secret_patterns strv subprocess text transfer tree)
INIT_SANITIZERS = $(if $(SANITIZE),-fsanitize=undefined -fsanitize-undefined-trap-on-error)

$(OBJ)/static/%.o: %.c
	@mkdir -p $(@D)
	@$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(INIT_SANITIZERS) -MMD -MP -c -o $@ $<

$(LIBEXEC)/agentrun-init: $(patsubst %.c,$(OBJ)/static/%.o,$(INIT_SOURCES))
	$(call link,-static-pie)

# `include NAME` reads the installed copy of a profile. A cross build runs the target's own compiler
# under EMULATOR, since libseccomp cannot translate the calls that are newer than it.
$(SHARE)/seccomp/%.bpf: configs/seccomp/%.profile $(LIBEXEC)/agentrun-seccomp \
		$(filter %.profile,$(DATA))
	@$(EMULATOR) $(LIBEXEC)/agentrun-seccomp $< $@

$(SHARE)/%: configs/%
	@install -D -m 644 $< $@

install: all
	@$(call install_files,755,$(BUILD),$(PROGRAMS) $(SCRIPTS))
	@$(call install_files,644,$(BUILD),$(DATA) $(LIBRARY_FILES) $(SHELL_FILES))
	@$(call install_files,644,.,$(DOCUMENTS),share/doc/agentrun/)
	@ln -sfv $(SONAME) "$(DESTDIR)$(PREFIX)/lib/libagentrun.so"

$(BUILD)/tests/describe: $(OBJ)/tests/support/probes/describe.o $(call archives,policy protocol base)
	$(call link,$(SANITIZERS) $(call libs,$(ROUTER_PACKAGES)))

# `make unit/FOLDER/NAME` builds and runs tests/FOLDER/test_NAME.c.
UNITS = $(subst /test_,/,$(patsubst tests/%.c,unit/%,$(wildcard tests/*/test_*.c)))
.PHONY: $(UNITS)

$(BUILD)/unit/%: $(OBJ)/tests/$$(subst .,/test_,$$*).o $(call archives,gateway router init) \
		$(LAUNCHER_ARCHIVES)
	$(call link,$(SANITIZERS) -pthread $(call libs,$(PACKAGES) cmocka))

$(UNITS): unit/%: $(BUILD)/unit/$$(subst /,.,$$*) all
	@report=$$($< 2>&1) && printf '%s\n' "$$report" | sed -n 's,^\[  \(PASSED\|SKIPPED\) *\],$*: \1,p' || \
		{ printf '%s\n' "$$report"; exit 1; }

check-unit: $(UNITS)

# A cross build in build-arm64/, against Debian's libraries unpacked in the user's cache.
arm64:
	@scripts/install-packages cross
	@root=$$(scripts/unpack-packages arm64 guest build) && PKG_CONFIG_SYSROOT_DIR=$$root \
		PKG_CONFIG_LIBDIR=$$root/usr/lib/aarch64-linux-gnu/pkgconfig:$$root/usr/share/pkgconfig \
		$(MAKE) $(SUBMAKE_FLAGS) BUILD=build-arm64 SYSROOT=$$root AR=aarch64-linux-gnu-ar \
		CC="aarch64-linux-gnu-gcc --sysroot=$$root" EMULATOR="qemu-aarch64 -L $$root" all

clean:
	rm -rf build build-*

include tests/tests.mk packaging/install.mk
-include $(shell find $(OBJ) -name '*.d' 2>/dev/null)
