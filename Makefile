PYTHON ?= python3
BIN := .venv/bin
PEERS := benchmarks/peers
THEMES := benchmarks/repair
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check
PIP := $(BIN)/python $(PIP_INSTALL) -c constraints.txt
# Ahead of time, because cron's user may not be able to cache the bytecode itself.
COMPILE := $(BIN)/python -m compileall -q bylgja

.PHONY: install demo test lint docs bench bench-all bench-repair bench-year peers

install: .venv/installed
	$(COMPILE)

demo: install
	$(BIN)/python crawler.py crawl --source all
	$(BIN)/python crawler.py search --destination Greece -n 5
	$(BIN)/python crawler.py stats

test: .venv/installed-dev
	$(COMPILE)
	$(BIN)/python -m pytest -q -n 4 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/python -m tests.docs.references

# PAGES is a folder of saved real pages. Other flags go in ARGS:
#   make bench PAGES=~/pages ARGS='--scenarios real --rounds 1'
bench: install
	@$(BIN)/python -c 'from benchmarks import nginx; nginx.program()'
	@$(MAKE) --no-print-directory peers
	$(BIN)/python -m benchmarks.crawl $(if $(PAGES),--folder "$(PAGES:~/%=$(HOME)/%)") $(ARGS)

bench-all:
	@$(MAKE) --no-print-directory bench ARGS='--scenarios all $(ARGS)'
	$(BIN)/python -m benchmarks.million
	$(BIN)/python -m benchmarks.wake
	$(BIN)/python -m benchmarks.fifty

bench-repair: install $(THEMES)/.tools/installed
	$(BIN)/python -m benchmarks.repair $(ARGS)

bench-year: install
	$(BIN)/python -m benchmarks.year $(if $(PAGES),--folder "$(PAGES:~/%=$(HOME)/%)") $(ARGS)

peers: $(PEERS)/.venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	test -x $(BIN)/pip || test -x $(BIN)/pip3 || $(BIN)/python -m ensurepip
	$(PIP) -e .
	touch $@

# Dependency groups need a newer pip than Python 3.11 brings.
.venv/installed-dev: .venv/installed
	$(PIP) 'pip>=25.1'
	$(PIP) -e . --group dev
	touch $@

$(PEERS)/.venv/installed: $(PEERS)/requirements.txt $(PEERS)/constraints.txt
	$(PYTHON) -m venv --clear $(PEERS)/.venv
	$(PEERS)/.venv/bin/python $(PIP_INSTALL) -r $(PEERS)/requirements.txt -c $(PEERS)/constraints.txt
	touch $@

$(THEMES)/.tools/installed: $(THEMES)/requirements.txt $(THEMES)/constraints.txt $(THEMES)/package.json
	rm -rf $(@D)
	$(PYTHON) -m venv $(@D)/venv
	$(@D)/venv/bin/python $(PIP_INSTALL) -r $(THEMES)/requirements.txt -c $(THEMES)/constraints.txt
	cp $(THEMES)/package.json $(@D)
	cd $(@D) && npm install --ignore-scripts --no-audit --no-fund --legacy-peer-deps
	touch $@
