# make            builds build/miter
# make demo       runs the item-similarity job; RATINGS=path/to/u.data runs it on MovieLens
# make test       runs all checks and tests; ONLY="format pytest" runs some of them
# make test-queries  compares 100,000 random queries with DuckDB; QUERIES="7.42 --shrink" runs and simplifies one
# make test-faults   fails each allocation and file call of some statements in turn; FAULTS="--only join" narrows it
# make test-tsan     runs the SQL, server and fault tests under the thread sanitizer
# make fuzz       fuzzes each parser for ten minutes; FUZZ="sql csv --seconds 60" narrows it
# make test-cluster  tests S3, HDFS and Ray on servers that it starts on loopback; CLUSTER="-k hdfs" narrows it
# make test-jvm   runs a join through Spark's JVM client, which Maven fetches
# make test-install  runs the examples in clean virtual environments, from a wheel and from a git URL
# make bench      times miter beside other engines; BENCH="--suite tpch --scale 1" narrows it
# make conformance  runs PySpark's docstrings on miter, Sail and Spark, and writes docs/compatibility.md
# make docs       writes docs/functions.md from the function registry
# make install    installs under PREFIX
# On Debian and Ubuntu each target first installs the packages that it lacks.

PREFIX ?= /usr/local
VENV ?= build/venv
PYTHON = $(VENV)/bin/python

BUILD_PACKAGES = gcc libc6-dev cmake ninja-build pkg-config tzdata \
	libbrotli-dev libdeflate-dev libdivide-dev libedit-dev liblz4-dev libpcre2-dev libsqlite3-dev libutf8proc-dev \
	libxxhash-dev libzstd-dev libnghttp2-dev libprotobuf-c-dev protobuf-c-compiler nettle-dev libxml2-dev \
	libmicrohttpd-dev libcurl4-openssl-dev libexpat1-dev libjansson-dev
TEST_PACKAGES = chromium chromium-driver clang-format clang-tidy libcmocka-dev libsnappy-dev openssl python3-venv
BENCH_PACKAGES = python3-venv time $(if $(shell command -v java),,default-jre-headless)

.PHONY: all demo test test-cluster test-queries test-faults test-tsan fuzz test-jvm test-install bench conformance docs install format clean

all:
	@tools/install_packages.sh $(BUILD_PACKAGES)
	@test -f build/build.ninja || cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=Release
	@cmake --build build

demo: all
	@examples/demo.sh "$$RATINGS"

test:
	@tools/install_packages.sh $(BUILD_PACKAGES) $(TEST_PACKAGES)
	@$(MAKE) --no-print-directory $(VENV)/tests.installed
	@$(PYTHON) tools/run_tests.py $(ONLY)

test-queries: all
	@tools/install_packages.sh python3-venv
	@$(MAKE) --no-print-directory $(VENV)/tests.installed
	@PYTHONPATH=tests/python $(PYTHON) -m random_queries --queries 100000 $(QUERIES)

test-faults:
	@tools/install_packages.sh $(BUILD_PACKAGES)
	@cmake -S . -B build/sanitize -G Ninja -DCMAKE_BUILD_TYPE=Debug -DMITER_SANITIZE=ON
	@cmake --build build/sanitize --target fault_tests
	@build/sanitize/fault_tests tests/faults/scenarios.sql $(FAULTS)

test-tsan:
	@$(MAKE) --no-print-directory test ONLY=tsan

fuzz: all
	@tools/install_packages.sh clang libclang-rt-dev libsnappy-dev python3-venv
	@$(MAKE) --no-print-directory $(VENV)/tests.installed
	@cmake -S . -B build/fuzzer -G Ninja -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_COMPILER=clang -DMITER_FUZZ=ON
	@cmake --build build/fuzzer --target fuzz
	@$(PYTHON) tests/fuzz/run.py build/fuzzer/fuzz --seconds 600 $(FUZZ)

test-cluster: all
	@tools/install_packages.sh openssl python3-venv $(if $(shell command -v mvn),,maven) $(if $(shell command -v javac),,default-jdk-headless)
	@$(MAKE) --no-print-directory $(VENV)/tests.installed $(VENV)/cluster.installed
	@tests/cluster/install.sh build/cluster
	@$(PYTHON) -m pytest -q -rfEs --tb=short tests/cluster $(CLUSTER)

test-jvm: all
	@tools/install_packages.sh $(if $(shell command -v mvn),,maven) $(if $(shell command -v javac),,default-jdk-headless)
	@tests/jvm/run.sh

test-install:
	@tools/install_packages.sh $(BUILD_PACKAGES) git python3-venv
	@tests/install.sh

bench: all
	@tools/install_packages.sh $(BENCH_PACKAGES)
	@$(MAKE) --no-print-directory $(VENV)/bench.installed
	@$(PYTHON) -m bench --plot build/bench.png $(BENCH)

conformance: all
	@tools/install_packages.sh $(BENCH_PACKAGES)
	@$(MAKE) --no-print-directory $(VENV)/conformance.installed
	@$(PYTHON) -m conformance $(CONFORMANCE)

docs: all
	@tools/install_packages.sh $(TEST_PACKAGES)
	@cmake --build build --target function_reference_test
	build/function_reference_test --write

install: all
	cmake -S . -B build -DCMAKE_INSTALL_PREFIX="$(PREFIX)"
	cmake --build build
	cmake --install build

format: $(VENV)/tests.installed
	clang-format -i $$(find src include tests -name '*.[ch]')
	$(PYTHON) -m ruff format

$(VENV)/cluster.installed: tests/cluster/requirements.txt $(VENV)/tests.installed
	$(PYTHON) -m pip install --quiet --no-compile --disable-pip-version-check -r $<
	touch $@

$(VENV)/%.installed: %/requirements.txt
	test -x $(PYTHON) || python3 -m venv $(VENV)
	$(PYTHON) -m pip install --quiet --no-compile --disable-pip-version-check -r $<
	touch $@

clean:
	rm -rf build
