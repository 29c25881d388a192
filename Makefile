# Each target does all of its own set-up. Everything that it installs goes under .toolchain/ and web/node_modules/.
.DEFAULT_GOAL := build
.PHONY: build native native-library native-tests schemas sanitize wasm web site chromium firefox webkit package package-files clean
.PHONY: demo samples playground playground-site bench bench-pack format fuzzers fuzz
.PHONY: test-portability test-arm check check-native check-models check-web lint lint-quick lint-web lint-tidy
.PHONY: test test-tools test-native test-sanitize test-fuzz test-web test-firefox test-webkit test-playground test-package test-models

# With TIMES=FILE, each recipe's duration is added to that file.
SHELL = $(if $(and $(TIMES),$@),scripts/timed $(TIMES) $@) bash

# These goals run several parts at once, and go on past one that fails. Each part takes more cores where it can. The
# targets that build in one tree form a chain, so that no two do so together.
JOBS = 2
ifneq ($(filter test check lint,$(MAKECMDGOALS)),)
MAKEFLAGS += --jobs=$(JOBS) --keep-going --output-sync=target
# Otherwise Ninja would keep within those jobs.
unexport MAKEFLAGS
else
.NOTPARALLEL:
endif

TOOLCHAIN := $(CURDIR)/.toolchain
export PATH := $(TOOLCHAIN)/env/bin:$(TOOLCHAIN)/bin:$(PATH)
# Outside a desktop session, Mesa's layer for choosing a display's GPU only prints errors.
export NODEVICE_SELECT := 1

ENV := .toolchain/env/ready
BENCH_ENV := .toolchain/bench-env/ready
TIDY_ENV := .toolchain/tidy/ready
NAGA := .toolchain/naga/bin/naga
ARM := .toolchain/arm/debian
NPM := web/node_modules/ready
WEFT_SHARED ?= ../shared
SHARED_FOLDERS = $(wildcard $(WEFT_SHARED)/models $(WEFT_SHARED)/media)
# The folders in which the playground's models and photos are looked for first.
FROM = $(SHARED_FOLDERS)
CXX_FILES = $(shell find include src tests bench samples -name '*.cpp' -o -name '*.h' -o -name '*.inc')

$(ENV): environment.yml
	scripts/create-env $< $(@D)
$(BENCH_ENV): bench/environment.yml
	scripts/create-env $< $(@D)
$(TIDY_ENV): scripts/tidy.yml
	scripts/create-env $< $(@D)
$(NAGA): tests/kernels/environment.yml
	scripts/create-env $< .toolchain/naga
	PATH=$(TOOLCHAIN)/naga/bin:$$PATH cargo install --quiet --locked --root .toolchain/naga naga-cli@27.0.0
$(ARM): tests/arm/environment.yml tests/arm/libraries.yml
	scripts/create-env $< $(@D)
	CONDA_SUBDIR=linux-aarch64 scripts/create-env tests/arm/libraries.yml $(@D)/libraries
	scripts/unpack-debian $@ googletest
$(NPM): web/package-lock.json $(ENV)
	cd web && npm ci --loglevel=error
	touch $@

build/%/build.ninja: CMakePresets.json $(ENV)
	cmake --fresh --preset $*

build: native web
native: build/native/build.ninja
	cmake --build --preset native --target weft
native-library: native
	cmake --build --preset native --target weft_library
native-tests: native-library
	cmake --build --preset native
schemas: build/sanitize/build.ninja
	cmake --build --preset sanitize --target weft_schemas
sanitize: schemas
	cmake --build --preset sanitize --target weft_tests weft_fuzzers
wasm: build/wasm/build.ninja
	cmake --build --preset wasm
web: wasm $(NPM)
	cd web && npm run --silent build
	cp build/wasm/*.wasm web/dist/
site: web
	scripts/build-site build/site
chromium firefox webkit:
	scripts/ensure-$@

# What the npm package holds. npm also asks for this when it installs from the repository.
package-files: web
	cmake --build --preset wasm --target weft-cli
	rm -rf dist && cp -r web/dist dist
	cp build/wasm/command/weft-cli.wasm dist/
	NODE_PATH=web/node_modules web/node_modules/.bin/esbuild build/wasm/command/weft-cli.cjs --outfile=dist/weft-cli.cjs \
	  --bundle --platform=node --minify --log-level=warning
	python scripts/licences.py npm >dist/third-party-licences.txt
ARCHIVE = weft-$(shell node -p 'require("./package.json").version')-linux-$(shell uname -m)
package: package-files native-library
	rm -rf build/package && mkdir build/package
	npm pack --ignore-scripts --loglevel=error --pack-destination build/package
	cmake --install build/native --strip --prefix $(CURDIR)/build/package/$(ARCHIVE) >/dev/null
	python scripts/licences.py native >build/package/$(ARCHIVE)/third-party-licences.txt
	cd build/package && tar --owner=0 --group=0 --remove-files -czf $(ARCHIVE).tar.gz $(ARCHIVE) && ls *.tar.gz

# Named through a variable, or `make -n demo` would run the line.
MAKE_PLAYGROUND = $(MAKE) --no-print-directory playground
demo: build
	build/native/weft devices
	@printf '\nA drawing of a digit:\n' && sed -e 1d -e 's/0\.[0-4]/./g' -e 's/[01]\.[0-9]/#/g' samples/digits/digit.txt
	@printf '\nThe probability that it is each of 0 to 9:\n'
	build/native/weft run samples/digits/digits.onnx --input="$$(cat samples/digits/digit.txt)"
	@if [ -t 0 ] && [ -t 1 ]; then $(MAKE_PLAYGROUND); else printf '\nNext, `make playground` serves the web page.\n'; fi

# SAMPLES_FLAGS=--offline downloads nothing.
GATHER = python samples/playground/gather.py build/samples --from $(FROM) $(SAMPLES_FLAGS)
samples: $(ENV)
	$(GATHER)
build/samples/index.json: $(wildcard samples/playground/*.*) | $(ENV)
	$(GATHER)
playground-site: web
	cd web && npx vite build playground --logLevel=warn
	ln -s ../samples build/playground/models
playground: playground-site $(if $(filter command line,$(origin FROM)),samples,build/samples/index.json)
	cd web && npx vite preview playground $(if $(PORT),--port $(PORT) --strictPort)

test: FIREFOX_TESTS = api faults kernel
test: WEBKIT_TESTS = api state
test: test-tools package sanitize test-native test-web test-models test-sanitize test-playground test-firefox test-webkit test-fuzz test-package
test-tools: site native-tests chromium
test-native: test-tools
	build/native/weft_tests --gtest_brief=1 --gtest_filter='-Portability.*'
	build/native/weft_tests --gtest_brief=1 --gtest_filter='Portability.On*WebGl2/unsafe_*:Portability.On*WebGl2/f32_*:Portability.Keep*'
	build/native/weft_thread_tests --gtest_brief=1
# Mesa's software adapter has subgroups of as many floats as that width holds, and subgroup matrices at 256 bits alone.
ON_MESA = *Kernels.OnNative*:*.OnDawn*
test-portability: test-tools test-arm $(NAGA)
	build/native/weft_tests --gtest_brief=1 --gtest_filter='Portability.*'
	LP_NATIVE_VECTOR_WIDTH=128 build/native/weft_tests --gtest_brief=1 --gtest_filter='$(ON_MESA)-*_in_matrices_*'
	LP_NATIVE_VECTOR_WIDTH=256 build/native/weft_tests --gtest_brief=1 --gtest_filter='$(ON_MESA)'
	LP_NATIVE_VECTOR_WIDTH=512 build/native/weft_tests --gtest_brief=1 --gtest_filter='$(ON_MESA)-*_in_matrices_*'
	build/native/weft_tests --gtest_brief=1 --gtest_filter='Kernels.OnChromiumWebGpu*'
	python tests/kernels/translate.py $(NAGA) build/kernel-replay-webgpu
# It compiles every layer, and links the CPU's kernel table. That processor has each instruction set.
build/arm/build.ninja: $(ARM)
test-arm: build/arm/build.ninja
	cmake --build --preset arm --target weft_hosts_cli weft_tests
	.toolchain/arm/bin/qemu-execve-aarch64 -cpu max -L .toolchain/arm/aarch64-conda-linux-gnu/sysroot \
	  build/arm/weft_tests --gtest_brief=1
test-sanitize: sanitize
	build/sanitize/weft_tests --gtest_brief=1 --gtest_filter='-*.On*Web*:Portability.*'
fuzzers: sanitize native
	python tests/fuzz/seeds.py build/sanitize/fuzzing
test-fuzz: fuzzers
	python tests/fuzz/run.py build/sanitize --runs 300
MINUTES = 15
fuzz: fuzzers
	python tests/fuzz/run.py build/sanitize --minutes $(MINUTES)
test-web: test-tools
	cd web && npm test --silent
FIREFOX_TESTS = $(basename $(basename $(notdir $(shell grep -l "'./page.ts'" web/test/*.test.ts))))
test-firefox: native web firefox
	cd web && WEFT_BROWSER=firefox node --test --test-concurrency=1 $(FIREFOX_TESTS:%=test/%.test.ts)
WEBKIT_TESTS = api state checks kernel worker
test-webkit: native web webkit
	cd web && WEFT_BROWSER=webkit node --test --test-concurrency=1 $(WEBKIT_TESTS:%=test/%.test.ts)
test-playground: test-tools playground-site
	python samples/playground/gather.py build/test-samples --offline --from $(SHARED_FOLDERS)
	cd web && npm run --silent test:playground
test-package: test-tools package
	cd web && npm run --silent test:package
	pytest -q tests/package
# A worker takes a whole file, whose tests share their models and their runs. The files with the fewest tests are
# among the longest, so they must not be left for last.
PYTEST = pytest -q --numprocesses=auto --maxprocesses=8 --dist=loadfile --no-loadscope-reorder
test-models: test-tools package-files
	$(PYTEST) --durations=10

check: test-tools check-native check-models check-web lint-quick lint-web
# The browser's drivers get ten of the kernel table's random graphs.
check-native: test-tools
	build/native/weft_tests --gtest_brief=1 --gtest_filter='-Portability.*:*.OnChromium*:*.OnDawn*:*NothingGrows*Web*'
	build/native/weft_tests --gtest_brief=1 --gtest_filter='*.OnChromium*/random_graph_?'
CHECKED_MODELS = cli compile conformance control_flow decoder malformed operator_families operator_page operators plan_sizes \
  quantised stablehlo_suite tflite_operators transformer_operators
check-models: native-tests
	$(PYTEST) $(CHECKED_MODELS:%=tests/models/test_%.py) -k 'not (webgpu or webgl2 or chromium or no_cpu_step)'
check-web: test-tools
	cd web && node --test --test-concurrency=1 --test-reporter=dot test/{api,state,node}.test.ts

lint: lint-tidy lint-quick lint-web
lint-tidy: $(TIDY_ENV) schemas build/native/build.ninja build/wasm/build.ninja
	scripts/tidy
lint-quick: $(ENV)
	@clang-format --dry-run --Werror $(CXX_FILES)
	ruff check . && ruff format --check .
	mypy
# Its tsc writes the package's types, so it waits for whatever reads them.
lint-web: $(NPM) $(if $(filter check,$(MAKECMDGOALS)),site) $(if $(filter test,$(MAKECMDGOALS)),test)
	cd web && npm run --silent lint
format: $(NPM)
	@clang-format -i $(CXX_FILES)
	ruff format .
	cd web && npx prettier --write --log-level=warn src cli scripts bench test playground examples

# BENCH_FLAGS="--parts webgpu first --only resnet50" narrows the race.
bench: site native-tests chromium $(BENCH_ENV)
	.toolchain/bench-env/bin/python bench/run.py --site build/site --models build/yardstick --published $(WEFT_SHARED)/models \
	  --out build/bench $(BENCH_FLAGS)
bench-pack: site
	tar -czf build/bench.tar.gz --transform 's,^build/,bench/,' bench/*.py bench/*.json build/site

clean:
	rm -rf build dist web/dist
