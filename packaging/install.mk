# What is installed besides the programs: man pages, completion, the Slurm script and the manual.
# Man pages and the completer are made from tables that the programs print, so a cross build needs
# EMULATOR.

PAGES = $(patsubst docs/man/%.scd,%,$(wildcard docs/man/*.scd))
page_path = $(BUILD)/share/man/man$(subst .,,$(suffix $(1)))/$(1)
FILL_IN = python3 -B scripts/manual/fill_in.py '$(EMULATOR)' $(BUILD)
FILL_IN_NEEDS = $(wildcard scripts/manual/*.py) $(BUILD)/bin/agentrun $(LIBEXEC)/agentrun-tools \
	$(LIBEXEC)/agentrun-keys

SCRIPTS = $(BUILD)/bin/agentrun-slurm $(LIBEXEC)/agentrun-complete
COMPLETIONS = $(addprefix $(BUILD)/share/,bash-completion/completions/agentrun \
	zsh/site-functions/_agentrun fish/vendor_completions.d/agentrun.fish)
SHELL_FILES = $(COMPLETIONS) $(foreach page,$(PAGES),$(call page_path,$(page)))
DOCUMENTS = README.md CONTRIBUTING.md $(wildcard docs/*.md docs/*.txt demo/*.* examples/*.*)

all: $(SCRIPTS) $(SHELL_FILES)

$(OBJ)/man/%.scd: docs/man/%.scd $(wildcard docs/*.md) include/agentrun.h $(FILL_IN_NEEDS)
	@mkdir -p $(@D) && $(FILL_IN) $< >$@

$(BUILD)/share/man/%: $(OBJ)/man/$$(notdir $$*).scd
	@mkdir -p $(@D) && scdoc <$< >$@

$(LIBEXEC)/agentrun-complete: completion/agentrun-complete docs/policy.md $(FILL_IN_NEEDS)
	@$(FILL_IN) $< >$@ && chmod 755 $@

$(BUILD)/bin/agentrun-slurm: integrations/slurm/agentrun-slurm
	@install -D -m 755 $< $@

$(word 1,$(COMPLETIONS)): completion/agentrun.bash
$(word 2,$(COMPLETIONS)): completion/agentrun.zsh
$(word 3,$(COMPLETIONS)): completion/agentrun.fish
$(COMPLETIONS):
	@install -D -m 644 $< $@

# $(call install_files,MODE,FOLDER,FILES,DESTINATION): FILES are below FOLDER.
install_files = umask 022 && for file in $(patsubst $(2)/%,%,$(3)); do \
	install -v -D -m $(1) "$(2)/$$file" "$(DESTDIR)$(PREFIX)/$(4)$$file" || exit; done

.PHONY: deb check-deb check-slurm

deb:
	@scripts/install-packages build deb
	@packaging/build-deb $(VERSION) $(BUILD)/deb

check-deb: deb
	@scripts/install-packages demo test
	@scripts/debian-root
	@$(MAKE) $(SUBMAKE_FLAGS) all
	$(RUN_PYTEST) tests/packaging

check-slurm:
	@scripts/install-packages build demo test
	@scripts/unpack-packages --alone $$(dpkg --print-architecture) slurm >/dev/null
	@$(MAKE) $(SUBMAKE_FLAGS) all
	$(RUN_PYTEST) tests/slurm
