# The front of the CMake build. `make` builds build/fusee and build/libfusee.so.
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
VENV := .venv/bin
C_FILES = $(shell find src include examples tests -name '*.[ch]' -o -name '*.inc')

.PHONY: all example gpu-bundle test test-plain test-sanitized lint format install clean
.NOTPARALLEL:

all: build/build.ninja
	ninja -C build -j$(JOBS)

build/build.ninja:
	cmake -S . -B build -G Ninja

build-sanitized/build.ninja:
	cmake -S . -B build-sanitized -G Ninja -DFUSEE_SANITIZE=ON

example: all
	build/fusee run examples/softmax.hlo

# All that bench/gpu.py needs on a machine with a GPU and JAX. The command finds its library in ../lib.
BUNDLE := build/fusee-gpu
gpu-bundle: all
	rm -rf $(BUNDLE)
	cmake --install build --prefix $(BUNDLE) --strip
	cp $(addprefix bench/,gpu.py gpu_workloads.py runners.py agreement.py compare_hlo.py) $(BUNDLE)
	python3 -B tests/random_programs.py --count 400 --output $(BUNDLE)/programs
	tar -czf $(BUNDLE).tar.gz -C $(dir $(BUNDLE)) $(notdir $(BUNDLE))
	@du -h $(BUNDLE).tar.gz

test: test-plain test-sanitized

define test-in
	ninja -C $(1) -j$(JOBS) tests
	ctest --test-dir $(1) -j$(JOBS) --output-on-failure --timeout 600
	FUSEE=$(CURDIR)/$(1)/fusee $(VENV)/pytest -n $(JOBS)
endef

test-plain: build/build.ninja
	$(call test-in,build)

# A finding must not look like the status 1 of bad input, nor a refused allocation like a finding.
test-sanitized: export ASAN_OPTIONS = exitcode=99:allocator_may_return_null=1
test-sanitized: export UBSAN_OPTIONS = exitcode=99:print_stacktrace=1
test-sanitized: build-sanitized/build.ninja
	$(call test-in,build-sanitized)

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
	rm -rf build build-sanitized
