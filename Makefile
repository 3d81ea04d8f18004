# Short names for CMake and the scripts. demo, test, sanitize, lint and bench first install what
# they need and this machine lacks.
BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
# Where Python packages, Taskflow and llama.cpp are, or are fetched to. `make clean` keeps them.
export VENV ?= .cache/venv
export TASKFLOW_PREFIX ?= .cache/taskflow
export LLAMA_PREFIX := $(abspath $(or $(LLAMA_PREFIX),.cache/llama))

MAKEFLAGS += --no-print-directory
.NOTPARALLEL:
.PHONY: all deps demo test test-minimal sanitize stress models lint format fuzz bench clean

# $(call configure,FOLDER,FLAGS), and likewise build and check.
configure = cmake -S . -B $(1) --log-level=WARNING -DTILERUN_TESTS=OFF -DTILERUN_BENCH=OFF $(2) \
	$(CMAKE_FLAGS)
build = $(call configure,$(1),$(2)) && cmake --build $(1) --parallel $(JOBS)
check = $(call build,$(1),-DTILERUN_TESTS=ON $(2)) && \
	ctest --test-dir $(1) --output-on-failure --no-tests=error
with_peers = -DTILERUN_BENCH=ON -DTASKFLOW_PREFIX="$(abspath $(TASKFLOW_PREFIX))"

all:
	$(call build,$(BUILD))

deps:
	@scripts/deps.sh build test

demo:
	@scripts/deps.sh build
	$(call build,$(BUILD)) --target paged_attention
	$(BUILD)/examples/paged_attention

test: deps
	$(call check,$(BUILD))

test-minimal: deps
	$(call check,$(BUILD)/minimal,-DTILERUN_MINIMAL=ON)

sanitize: deps
	$(call check,$(BUILD)/asan,-DTILERUN_SANITIZE=address$(comma)undefined)
	$(call check,$(BUILD)/tsan,-DTILERUN_SANITIZE=thread)
comma = ,

MINUTES ?= 20
stress: test sanitize
	tests/stress.sh $(MINUTES) $(BUILD) $(BUILD)/asan $(BUILD)/tsan

models:
	@scripts/deps.sh build models
	for model in tests/models/*.pml; do echo $$model; tests/models/check.sh $$model || exit; done
	tests/models/check.sh tests/models/sleep.pml -DTHREADS=1

# clang-tidy reads the benchmark's runners too, and so needs the peers' headers.
lint:
	@scripts/deps.sh build test lint peers
	CC=clang CXX=clang++ $(call configure,$(BUILD)/lint,-DTILERUN_TESTS=ON $(with_peers))
	scripts/lint.sh $(BUILD)/lint $(JOBS)

format:
	@scripts/deps.sh lint
	scripts/lint.sh --format

fuzz:
	@scripts/deps.sh build fuzz
	CC=clang $(call build,$(BUILD)/fuzz,$(for_fuzzing)) --target tilerun
	clang -fsanitize=fuzzer,address,undefined -Iinclude tests/pto/fuzz.c -L$(BUILD)/fuzz/lib \
		-ltilerun -Wl,-rpath,'$$ORIGIN/lib' -o $(BUILD)/fuzz/pto
	mkdir -p $(BUILD)/fuzz/corpus
	$(BUILD)/fuzz/pto -max_total_time=60 $(BUILD)/fuzz/corpus tests/pto bench/pto
for_fuzzing = -DCMAKE_BUILD_TYPE=Debug -DTILERUN_MINIMAL=ON \
	-DTILERUN_SANITIZE=fuzzer-no-link,address,undefined \
	-DCMAKE_C_FLAGS=-DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION

bench:
	@scripts/deps.sh build test peers torch
	$(call build,$(BUILD),$(with_peers))
	python3 bench/tasks/report.py $(BUILD)
	python3 bench/tasks/factorise.py $(BUILD)
	$(BUILD)/bench/tasks_shapes
	$(BUILD)/bench/instructions
	$(VENV)/bin/python bench/ops/compare.py $(BUILD)
	$(BUILD)/bench/simulators
	python3 bench/ranks/compare_ranks.py $(BUILD)
	$(call build,$(BUILD)/unprofiled,-DCMAKE_C_FLAGS=-DTILERUN_WITHOUT_PROFILING) --target tilerun
	python3 bench/tasks/profiling.py $(BUILD) $(BUILD)/unprofiled
	PYTHONPATH=$(BUILD)/python $(VENV)/bin/python bench/python/submit.py
	PYTHONPATH=$(BUILD)/python $(VENV)/bin/python bench/decode/race.py $(BUILD)
	$(BUILD)/bench/pto
	PYTHONPATH=$(BUILD)/python $(VENV)/bin/python bench/scenes/compare_scenes.py

clean:
	rm -rf $(BUILD)
