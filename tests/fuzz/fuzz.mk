# SPDX-License-Identifier: MIT
# Each fuzz-NAME.c is a libFuzzer target, with seeds from seeds.py. `make fuzz` runs all of them, and
# `make fuzz-NAME` one: FUZZ_RUNS inputs from a fixed seed, or for FUZZ_SECONDS from a random one.

FUZZ_RUNS ?= 5000
FUZZ_BUILD := $(BUILD)/fuzz
FUZZERS := $(basename $(notdir $(wildcard tests/fuzz/fuzz-*.c)))

# A long run keeps what it learns for the next.
FUZZ_CORPUS = $(FUZZ_BUILD)/$(if $(FUZZ_SECONDS),corpus,scratch)/$@
FUZZ_LENGTH = $(if $(FUZZ_SECONDS),-max_total_time=$(FUZZ_SECONDS),-seed=1 -runs=$(FUZZ_RUNS))

$(BUILD)/obj/tests/fuzz/%.o: INCLUDES += -Idaemon -Ibpf

$(BUILD)/tests/fuzz-%: $(BUILD)/obj/tests/fuzz/fuzz-%.o $(BUILD)/obj/tests/fuzz/fuzz.o \
		$(BUILD)/obj/tests/fuzz/server-site.o \
		$(BUILD)/obj/server.a $(BUILD)/obj/ctl.a $(COMMON_ARCHIVES)
	@mkdir -p $(@D)
	$(LINK) -fsanitize=fuzzer -o $@ $^ $(SERVER_LIBS) $(CTL_LIBS)

$(BUILD)/obj/tests/fuzz/fuzz-nettrace.o: INCLUDES += -Iuserlib
$(BUILD)/tests/fuzz-nettrace: $(addprefix $(BUILD)/obj/userlib/adapters/,agent/name.o dotnet/method.o dotnet/nettrace.o)
$(BUILD)/obj/tests/fuzz/fuzz-pdb.o: INCLUDES += -Iuserlib
$(BUILD)/tests/fuzz-pdb: $(addprefix $(BUILD)/obj/userlib/adapters/dotnet/,image.o inflate.o pdb.o)
$(BUILD)/obj/tests/fuzz/fuzz-dotnet-row.o: INCLUDES += -Iuserlib
$(BUILD)/tests/fuzz-dotnet-row: $(BUILD)/obj/userlib/adapters/preload/dotnet-row.o

.PHONY: fuzz fuzz-programs fuzz-seeds $(FUZZERS)
fuzz: $(FUZZERS)

fuzz-programs:
	$(MAKE) $(SUBMAKE_FLAGS) BUILD=$(FUZZ_BUILD) CC=$(CLANG) CFLAGS='-O1 -g' \
		SANITIZE=address,undefined,fuzzer-no-link $(FUZZERS:%=$(FUZZ_BUILD)/tests/%)

fuzz-seeds: $(PROGRAMS)
	rm -rf $(FUZZ_BUILD)/seeds $(FUZZ_BUILD)/scratch
	JITDUMP_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests/integration \
		$(PYTHON) -B tests/fuzz/seeds.py $(FUZZ_BUILD)/seeds

$(FUZZERS): fuzz-programs fuzz-seeds
	@mkdir -p $(FUZZ_CORPUS)
	$(FUZZ_BUILD)/tests/$@ $(FUZZ_LENGTH) -timeout=30 -malloc_limit_mb=256 -verbosity=0 \
		-print_funcs=0 -print_final_stats=1 -artifact_prefix=$(FUZZ_BUILD)/$@- \
		$(FUZZ_CORPUS) $(FUZZ_BUILD)/seeds/$@
