# make demo    a simulated study, from signals to scores  make test    the tests
# make study MANIFEST=… [TARGET=…]    any study           make lint    ruff, mypy, the import rule
# make view MANIFEST=…    the pages on which to explore its hits
# make moisture | damage-stage | brittleness | cnn-comparison    the published recipes, simulated
# make demo-serial    record from a simulated device      make bench | scores    speed, accuracy
# make demo-live    watch a simulated test run up to its alarm
# make trials    how often aecli's guesses are right, asked about or wrong, on simulated tests

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
RECIPES := moisture damage-stage brittleness

# Studies run on the rules that `aecli init` hands out.
RUN_STUDY = $(MAKE) --no-print-directory -f aecli/workflow/included/study.mk AECLI=$(BIN)/aecli

.PHONY: demo study view pla-tables $(RECIPES) cnn-comparison demo-serial demo-live test lint
.PHONY: bench scores trials peers docs constraints

# Stages, located events, and a model that learns the stage and is scored on unseen cores.
DEMO := $(or $(OUT),results/demo)
demo: $(VENV)/has-core $(DEMO)/simulated/manifest.csv
	@$(BIN)/aecli plan -o $(DEMO)/plan --config $(DEMO)/simulated/aecli.toml --quiet \
		--target stage --models svm
	@$(BIN)/aecli run $(DEMO)/plan all view --jobs 2

$(DEMO)/simulated/manifest.csv: | $(VENV)/has-core
	@echo "Six simulated cores are loaded to failure, each over minutes and with eight sensors."
	@echo "The first two take longest, as aecli compiles its loops on their first use."
	@$(BIN)/aecli simulate $(@D) --study core --specimens 6 >/dev/null

study view: $(VENV)/has-core
	$(if $(MANIFEST),,$(error name the study: make $@ MANIFEST=path/manifest.csv))
	+$(RUN_STUDY) OUT=$(or $(OUT),results/study) $(filter view,$@)

$(RECIPES): %: results/%/simulated/manifest.csv
	+$(RUN_STUDY) MANIFEST=$< CONFIG=configs/$@.toml OUT=results/$@
	$($@-figures)

include configs/figures.mk

pla-tables: $(VENV)/has-bench
	$(BIN)/python -m benchmarks.pla_tables "$(DATA)"

cnn-comparison: results/brittleness/simulated/manifest.csv
	+$(RUN_STUDY) MANIFEST=$< CONFIG=configs/brittleness.toml OUT=results/brittleness labelled
	$(BIN)/python -m benchmarks.cnn_variants results/brittleness/labelled/*.h5 $(ARGS)

$(RECIPES:%=results/%/simulated/manifest.csv): results/%/simulated/manifest.csv: | $(VENV)/has-core
	$(BIN)/aecli simulate $(@D) --study $*

demo-serial: $(VENV)/has-core
	rm -f results/demo-serial.h5
	$(BIN)/aecli simulate-device --protocol spotwave --once --duration-s 120 | { read port; \
		$(BIN)/aecli acquire "$$port" -o results/demo-serial.h5 --protocol spotwave --duration-s 3; }
	$(BIN)/aecli info results/demo-serial.h5

LIVE := results/demo-live
MONITOR = $(BIN)/aecli monitor --config $(LIVE)/simulated/aecli.toml

demo-live: $(LIVE)/model.h5
	rm -f $(LIVE)/live.h5
	$(MONITOR) $(LIVE)/simulated/recordings/sim_soft_2.flac -o $(LIVE)/live.h5 --model $< \
		--alarm 'predicted == yield' --hold-s 3 --replay 20

# The model learns the stages from all the simulated specimens but the one that is watched.
$(LIVE)/model.h5: $(patsubst %,$(LIVE)/staged/sim_%.h5,soft_1 medium_1 medium_2 hard_1 hard_2)
	$(BIN)/aecli train-svm $^ -o $@ --target stage --split none

$(LIVE)/staged/%.h5: | $(LIVE)/simulated/manifest.csv
	$(MONITOR) $(LIVE)/simulated/recordings/$*.flac -o $(LIVE)/features/$*.h5 >/dev/null
	$(BIN)/aecli label $(LIVE)/features/$*.h5 -o $@ --load $(LIVE)/simulated/load/$*.csv \
		--clock-offset-s 0 >/dev/null

.SECONDARY: $(LIVE)/simulated/manifest.csv
$(LIVE)/simulated/manifest.csv: | $(VENV)/has-core
	$(BIN)/aecli simulate $(@D) --hits 2000 --specimens 2

test: $(VENV)/has-test
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/has-bench
	$(BIN)/python -m benchmarks $(ARGS)

scores: $(VENV)/has-core
	$(BIN)/python -m benchmarks.scores $(ARGS)

trials: $(VENV)/has-core
	$(BIN)/python -m benchmarks.trials $(ARGS)

# aeon holds numba and pandas back, so the peers get an environment of their own.
peers: $(VENV)/has-core $(VENV)/peers/ready
	$(BIN)/python -m benchmarks.peers --peer-python $(VENV)/peers/bin/python $(ARGS)

$(VENV)/peers/ready: | $(BIN)/python
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet aeon==1.6.0
	touch $@

docs: $(VENV)/has-core
	$(BIN)/python -m aecli.cli.reference > docs/commands.md

# After trying newer versions in the environment, this records them as the tested ones.
constraints: $(VENV)/has-test $(VENV)/has-lint $(VENV)/has-bench
	{ echo "# The tested versions. Written by make constraints."; \
	  $(BIN)/python -m pip freeze --exclude-editable | sed 's/+.*//'; } > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"aecli needs Python 3.11 or newer: run make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-core: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/has-%: $(VENV)/has-core
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@
