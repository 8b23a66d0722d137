PYTHON ?= python3
EXTRAS ?= dev
BIN := .venv/bin
SOURCES := $(shell find app launch models nodes protocol -type f -not -name '*.pyc' | sort)
# The editable install links each file by name, so it is redone when the list of files changes.
INSTALLED := .venv/installed-$(shell echo $(EXTRAS) $(SOURCES) | cksum | cut -d' ' -f1)

.PHONY: demo test lint install

demo: install
	$(BIN)/lipbus demo

test: install
	$(BIN)/pytest -n 2

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd .venv && bin/mypy --config-file ../pyproject.toml -p lipbus
	$(if $(wildcard .importlinter),$(BIN)/lint-imports --no-cache)

install: $(INSTALLED)

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt \
		--editable '.[$(EXTRAS)]' --config-settings editable_mode=strict
	rm -f .venv/installed-*
	touch $@
