# Each target sets up what it needs in .venv. Pass options through ARGS, as in: make run ARGS='--set kafkaBrokerId=2'
PYTHON ?= python3
BIN := .venv/bin

# A module with a .pxd beside it is compiled. The install is redone whenever one of its inputs changes.
PXD := $(sort $(shell find src -name '*.pxd'))
CHECKSUM := $(firstword $(shell cat pyproject.toml setup.py $(PXD) $(PXD:.pxd=.py) | cksum))
INSTALLED := .venv/installed-$(CHECKSUM)
INSTALLED_CLUSTER := $(INSTALLED)-cluster
INSTALLED_DEV := $(INSTALLED)-dev
INSTALLED_FUZZ := $(INSTALLED)-fuzz
COMPILED_TESTS := $(filter-out tests/,$(wildcard $(sort $(dir $(PXD:src/kop/%=tests/%)))))
# pip writes bytecode for every install but an editable one. Where Python may not write it, each start takes twice as long.
BYTECODE := $(BIN)/python -m compileall -q src

.PHONY: help run cluster test test-docs test-cluster test-cluster-conformance test-kafka-conformance test-long simulate test-interpreted test-pulsar-format lint fuzz interop bench bench-scale bench-quota bench-cluster soak dist clean java

help:
	@echo 'make run      start a broker with conf/broker.conf'
	@echo 'make cluster  start ZooKeeper, four bookies and three brokers; needs Java and Maven'
	@echo 'make test     run the tests; those of Spark need Java 17 or later'
	@echo 'make test-docs           follow the examples of the manual'
	@echo 'make test-cluster        run the tests that need ZooKeeper, bookies or MinIO'
	@echo 'make test-cluster-conformance  run the whole conformance suite on ZooKeeper and bookies'
	@echo 'make test-kafka-conformance    run the conformance suite on Apache Kafka'
	@echo 'make test-long           run the tests that take too long for CI'
	@echo 'make test-interpreted    run the tests of the compiled modules, interpreted'
	@echo 'make test-pulsar-format  run the whole conformance suite with entryFormat=pulsar'
	@echo 'make simulate run 10,000 seeds of crashes and faults on a simulated disk'
	@echo 'make fuzz     fuzz every parser with atheris, interpreted and compiled'
	@echo 'make lint     run ruff, mypy and import-linter'
	@echo 'make interop  run the tests that need Maven, Go 1.26, Node, kcat or a package registry'
	@echo 'make bench    measure kop beside Apache Kafka; needs Maven and Go'
	@echo 'make bench-scale  measure ten times the partitions, connections, groups and data; needs Go'
	@echo 'make bench-quota  measure a flooding tenant and its neighbour; needs Go'
	@echo 'make bench-cluster  measure failover, and adding a broker; needs Maven'
	@echo 'make soak     run a mixed load for 20 minutes, and check that nothing grows or stalls'
	@echo 'make dist     build an sdist and a wheel in dist/'
	@echo 'make clean    remove what the build made; keeps data/'

run: $(INSTALLED)
	exec $(BIN)/kop-broker --config conf/broker.conf $(ARGS)

cluster: java $(INSTALLED_CLUSTER)
	exec $(BIN)/python -m tests.support.demo_cluster $(ARGS)

test: java $(INSTALLED_DEV)
	$(BIN)/pytest -n 3 --dist loadfile --ignore tests/interop --ignore tests/cluster -m 'not long and not docs' $(ARGS)

test-docs: java $(INSTALLED_DEV)
	$(BIN)/pytest -n 2 --dist loadfile tests/docs -m docs $(ARGS)

# One process, so that the tests share their ZooKeeper and bookies.
test-cluster: java $(INSTALLED_DEV)
	$(BIN)/pytest tests/cluster -m 'not long' $(ARGS)

test-cluster-conformance: java $(INSTALLED_DEV)
	KOP_TEST_BROKER=cluster $(BIN)/pytest -n 3 --dist loadfile tests/conformance -m 'not long' $(ARGS)

# It needs Linux on x86-64, for atheris. ARGS may name targets, and --seconds for each.
fuzz: $(INSTALLED_FUZZ)
	$(BIN)/python -m tests.fuzz $(ARGS)

test-long: java $(INSTALLED_DEV)
	$(BIN)/pytest tests -m long $(ARGS)

simulate: $(INSTALLED_DEV)
	$(BIN)/python -m tests.support.simulation $(ARGS)

test-pulsar-format: $(INSTALLED_DEV)
	KOP_TEST_ENTRY_FORMAT=pulsar $(BIN)/pytest -n 3 --dist loadfile tests/conformance -m 'not long' $(ARGS)

# An install without a C compiler runs the same source interpreted, so that must pass too.
test-interpreted: $(INSTALLED_DEV)
	rm -rf build/interpreted && mkdir -p build/interpreted && cp -R src/kop build/interpreted/
	find build/interpreted -name '*.so' -delete
	export PYTHONPATH="$(CURDIR)/build/interpreted" && \
	$(BIN)/python -c 'import kop.records; assert not kop.records.COMPILED' && \
	$(BIN)/pytest -n 2 --dist loadfile $(COMPILED_TESTS) -m 'not long'

lint: $(INSTALLED_DEV)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

interop: java $(INSTALLED_DEV)
	$(BIN)/pytest -n 2 --dist loadfile tests/interop -m 'not long' $(ARGS)

# It checks the conformance tests, not kop, so run it when they change.
test-kafka-conformance: java $(INSTALLED_DEV)
	KOP_TEST_BROKER=kafka $(BIN)/pytest -n 2 --dist loadfile tests/conformance -m 'not long' $(ARGS)

bench: java $(INSTALLED_DEV)
	$(BYTECODE)
	$(BIN)/python -m benchmarks $(ARGS)

bench-scale: $(INSTALLED_DEV)
	$(BYTECODE)
	$(BIN)/python -m benchmarks.scale $(ARGS)

bench-quota: $(INSTALLED_DEV)
	$(BIN)/python -m benchmarks.quota

bench-cluster: java $(INSTALLED_DEV)
	$(BIN)/python -m benchmarks.failover $(ARGS)

soak: $(INSTALLED_DEV)
	$(BYTECODE)
	$(BIN)/python -m benchmarks.soak $(ARGS)

dist: $(INSTALLED_DEV)
	$(BIN)/python -m build

clean:
	rm -rf .venv build dist src/*.egg-info
	find src -name '*.so' -delete

java:
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version >/dev/null 2>&1 || { \
	echo 'Spark, BookKeeper and Apache Kafka need Java 17 or later (on Debian: apt-get install default-jdk-headless).' >&2; \
	exit 1; }

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("kop needs Python 3.11 or later; set PYTHON.")'
	$(PYTHON) -m venv .venv

# A stale extension would hide its source, and a failed compile does not fail the install, so the old ones go first.
$(INSTALLED_DEV): EXTRAS := [dev,spark,cluster,s3]
$(INSTALLED_DEV): ALSO_INSTALLED := $(INSTALLED_CLUSTER)
$(INSTALLED_CLUSTER): EXTRAS := [cluster,s3]
$(INSTALLED_FUZZ): EXTRAS := [dev,spark,cluster,s3,fuzz]
$(INSTALLED_FUZZ): ALSO_INSTALLED := $(INSTALLED_CLUSTER) $(INSTALLED_DEV)
$(INSTALLED) $(INSTALLED_CLUSTER) $(INSTALLED_DEV) $(INSTALLED_FUZZ): | $(BIN)/pip
	rm -f .venv/installed-*
	find src -name '*.so' -delete
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.$(EXTRAS)'
	$(BYTECODE)
	touch $(INSTALLED) $(ALSO_INSTALLED) $@
