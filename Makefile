# make demo [DATA=folder] [OUT=folder] [SPLIT=name]
#                                        the whole job, on the simulator or on a MEDS folder
# make test, make lint                   the checks
# make docs                              docs/registry.md, from the definitions
# make bench [DATA=folder]               speed against transformers
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

# The recipes read these from the environment, so that any character may be in a path.
override DATA := $(value DATA)
override OUT := $(or $(value OUT),demo/$(shell date +%Y%m%d-%H%M%S))
SPLIT ?= held_out
export DATA OUT SPLIT

.PHONY: demo test lint docs bench
.NOTPARALLEL:

demo: .venv/.installed
	@test -n "$$DATA" || $(BIN)/wardcast synth ward --out "$$OUT/ward" --subjects 1500 > /dev/null
	@$(BIN)/wardcast train "$${DATA:-$$OUT/ward}" --out "$$OUT/run" --resume
	@# Data without any alert event has no risks, and still gets a report.
	-@$(BIN)/wardcast predict "$$OUT/run" "$${DATA:-$$OUT/ward}" --split "$$SPLIT" --out "$$OUT/risks.parquet"
	@$(BIN)/wardcast evaluate "$$OUT/run" "$${DATA:-$$OUT/ward}" --split "$$SPLIT"
	@$(BIN)/wardcast report "$$OUT/run"

test: .venv/.installed-dev .venv/aces/.installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.installed
	$(BIN)/python -m wardcast.reporting.registry docs/registry.md

bench: .venv/.installed-dev
	@$(BIN)/python benchmarks/mixer.py; status=$$?; echo; \
	$(BIN)/python benchmarks/training.py $${DATA:+"$$DATA"} && exit $$status

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("Wardcast needs Python 3.11 or later: pass PYTHON=path." if sys.version_info < (3, 11) else 0)'
	@echo "Installing into .venv" >&2
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(INSTALL) torch==2.13.0 --editable .
	@touch $@

.venv/.installed-dev: .venv/.installed
	@$(INSTALL) --editable '.[dev]'
	@touch $@

# ACES needs polars 1, so the tests and the benchmark run it in an environment of its own.
.venv/aces/.installed: | .venv/.installed
	@$(BIN)/python -m venv .venv/aces
	@.venv/aces/bin/python -m pip install --quiet --disable-pip-version-check \
		es-aces==0.7.3 hydra-core==1.3.8 meds==0.4.1 polars==1.44.2
	@touch $@
