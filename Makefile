# A thin layer over CMake that first gets the dependencies. docs/building.md says more.

BUILD ?= build
CMAKE_FLAGS ?=
SHELL := bash

# Starts a recipe line that needs the dependencies.
WITH_DEPS := . .deps/env && export PUMICE_BUILD=$(BUILD) &&
DEMO := .deps/demo
IMAGENET := --resize 256 --crop 224 --mean 123.675,116.28,103.53 --scale 1/58.395,1/57.12,1/57.375

.PHONY: all run test test-full test-clamped coverage lint sanitize developer-build clean
.NOTPARALLEL:

all:
	@scripts/deps build
	@$(WITH_DEPS) cmake -B $(BUILD) $(CMAKE_FLAGS) && cmake --build $(BUILD) --target product

run: all $(DEMO)/resnet50.onnx
	$(BUILD)/pumice run $(DEMO)/resnet50.onnx -i $(DEMO)/coffee.png --labels $(DEMO)/labels.txt $(IMAGENET)
	$(BUILD)/pumice bench $(DEMO)/resnet50.onnx

$(DEMO)/resnet50.onnx: scripts/fetch_demo.py
	@scripts/deps demo
	@$(WITH_DEPS) python scripts/fetch_demo.py $(DEMO)

developer-build:
	@scripts/deps test
	@$(WITH_DEPS) cmake -B $(BUILD) -DPUMICE_TESTS=ON -DPUMICE_WERROR=ON $(CMAKE_FLAGS) && cmake --build $(BUILD)

test: developer-build
	@$(WITH_DEPS) scripts/test

test-full: developer-build
	@$(WITH_DEPS) PUMICE_TEST_STRIDE=1 GALLIVM_PERF= scripts/test -m ''

# The tests again, on a Vulkan device that has only what every one must.
test-clamped: developer-build
	@$(WITH_DEPS) PUMICE_TEST_CLAMP=1 PUMICE_DEVICES=vulkan scripts/test

coverage:
	$(MAKE) developer-build BUILD=$(BUILD)-coverage CMAKE_FLAGS='-DPUMICE_WERROR=OFF -DCMAKE_C_FLAGS=--coverage $(CMAKE_FLAGS)'
	@$(WITH_DEPS) PUMICE_BUILD=$(BUILD)-coverage scripts/coverage

lint:
	@scripts/deps lint
	@$(WITH_DEPS) cmake -B $(BUILD) -DPUMICE_TESTS=ON $(CMAKE_FLAGS) && scripts/lint $(FILES)

# The C tests and the tests of the command, under ASan and UBSan.
sanitize:
	$(MAKE) developer-build BUILD=$(BUILD)-sanitize CMAKE_FLAGS='-DPUMICE_SANITIZE=ON $(CMAKE_FLAGS)'
	@$(WITH_DEPS) PUMICE_BUILD=$(BUILD)-sanitize scripts/test tests/python/test_cli*.py

clean:
	rm -rf $(BUILD) $(BUILD)-sanitize $(BUILD)-coverage
