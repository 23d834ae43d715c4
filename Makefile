# The front of the CMake build. `make` builds build/fusee and build/libfusee.so.
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
VENV := .venv/bin
C_FILES = $(shell find src include examples tests -name '*.[ch]' -o -name '*.inc')

.PHONY: all bench example wheel gpu-bundle test test-plain test-sanitized test-jax test-threads fuzz lint format install clean
.NOTPARALLEL:

all: build/build.ninja
	ninja -C build -j$(JOBS)

build/build.ninja:
	cmake -S . -B build -G Ninja

build-sanitized/build.ninja:
	cmake -S . -B build-sanitized -G Ninja -DFUSEE_SANITIZE=ON

example: all
	build/fusee run examples/softmax.hlo

bench: all
	PYTHONPATH=build/python $(VENV)/python bench/compare.py
	PYTHONPATH=build/python $(VENV)/python bench/compare.py --threads 1

# Packs what is in build/. auditwheel checks the wheel, and names it for the systems that it runs on.
wheel: all
	rm -rf build/wheel dist
	$(VENV)/pip wheel --quiet --no-deps --no-build-isolation --config-settings build-dir=build \
	    --wheel-dir build/wheel .
	PATH="$(abspath $(VENV)):$$PATH" auditwheel repair --wheel-dir dist build/wheel/*.whl

# All that bench/gpu.py needs on a machine with a GPU and JAX. The command and the Python package share a library.
BUNDLE := build/fusee-gpu
SHARED = $(wildcard ../shared/bench/*.py ../shared/cases/jax_cases.py)
gpu-bundle: all
	rm -rf $(BUNDLE)
	cmake --install build --prefix $(BUNDLE) --strip
	cp -r bench/*.py python $(BUNDLE)
	ln -s ../../bin ../../lib $(BUNDLE)/python/fusee
	cp -r examples/jax $(BUNDLE)/examples
	$(if $(SHARED),mkdir $(BUNDLE)/shared && cp $(SHARED) $(BUNDLE)/shared)
	python3 -B tests/random_programs.py --count 400 --output $(BUNDLE)/programs
	tar -czf $(BUNDLE).tar.gz -C $(dir $(BUNDLE)) $(notdir $(BUNDLE))
	@du -h $(BUNDLE).tar.gz

test: test-plain test-sanitized test-jax

define test-in
	ninja -C $(1) -j$(JOBS) tests
	ctest --test-dir $(1) -j$(JOBS) --output-on-failure --timeout 600
	FUSEE=$(CURDIR)/$(1)/fusee $(VENV)/pytest -n $(JOBS) --ignore tests/jax
endef

test-plain: build/build.ninja
	$(call test-in,build)

# A finding must not look like the status 1 of bad input, nor a refused allocation like a finding.
test-sanitized: export ASAN_OPTIONS = exitcode=99:allocator_may_return_null=1
test-sanitized: export UBSAN_OPTIONS = exitcode=99:print_stacktrace=1
test-sanitized: build-sanitized/build.ninja
	$(call test-in,build-sanitized)

test-jax: wheel
	$(VENV)/pip install --quiet --no-deps --force-reinstall dist/*.whl
	$(VENV)/pytest -n $(JOBS) tests/jax

# Both take long, so neither is part of `test`.
test-threads: export TSAN_OPTIONS = die_after_fork=0:suppressions=$(CURDIR)/tests/data/threads.supp
test-threads:
	cmake -S . -B build-threads -G Ninja -DCMAKE_C_FLAGS="-O1 -fsanitize=thread"
	ninja -C build-threads -j$(JOBS) fusee api_test threads_test pjrt_test cuda_test
	setarch -R ctest --test-dir build-threads --output-on-failure -R '^(api|threads|pjrt|cuda)_test'
	python3 -B tests/random_programs.py --count 100 --output build-threads/programs
	FUSEE_CPU=miniature setarch -R build-threads/fusee check --threads 4 build-threads/programs/*.hlo

FUZZ_SECONDS ?= 600
READERS ?= hlo mlir bytecode npy executable
fuzz:
	cmake -S . -B build-fuzz -G Ninja -DFUSEE_SANITIZE=ON -DCMAKE_C_COMPILER=clang-19 \
	    -DCMAKE_C_FLAGS=-fsanitize=fuzzer-no-link -DCMAKE_COMPILE_WARNING_AS_ERROR=OFF
	ninja -C build-fuzz -j$(JOBS) fuzz_readers
	$(VENV)/python -B tests/write_fuzz_seeds.py build-fuzz/inputs
	cd build-fuzz && for reader in $(READERS); do \
	    ASAN_OPTIONS=allocator_may_return_null=1 READER=$$reader ./fuzz_readers -max_total_time=$(FUZZ_SECONDS) \
	        -max_len=8192 -timeout=20 -print_final_stats=1 -artifact_prefix=$$reader- inputs/$$reader || exit; \
	done

lint: build/build.ninja
	@clang-format-19 --dry-run --Werror $(C_FILES)
	$(VENV)/ruff format --check .
	$(VENV)/ruff check .
	$(VENV)/mypy
	ninja -C build build.ninja
	@echo $(filter %.c,$(C_FILES)) | xargs -n 4 -P $(JOBS) clang-tidy-19 -p build --quiet

format:
	@clang-format-19 -i $(C_FILES)
	$(VENV)/ruff format .

install: all
	cmake --install build --prefix $(PREFIX)

clean:
	rm -rf build build-* dist
