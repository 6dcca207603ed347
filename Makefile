PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
# Modules are compiled as they are first used, which is much quicker than compiling all of PyTorch.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint kernels test-slow test-encoders test-lowest test-windows test-arm64 faults scale clean

demo: $(VENV)/.demo
	$(BIN)/python -m tools.demo

# Three processes keep two cores busy, since many tests wait for the disk.
test: $(VENV)/.dev
	$(MAKE) -j 2 lint kernels
	$(BIN)/python -m pytest -n 3 --dist loadfile -m "not slow"

test-slow: $(VENV)/.dev
	$(BIN)/python -m pytest -n 2 --dist loadfile -m slow

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# This compiles them once, so that each process of the tests need not.
kernels: $(VENV)/.dev
	$(BIN)/python -m tools.list_kernels --check

test-encoders: $(VENV)/.dev
	$(BIN)/python -m pytest tests/corpus/features/real_encoders.py

# Each dependency at the lowest version that pyproject.toml allows.
test-lowest: $(VENV)/.dev
	$(PYTHON) -m venv --clear $(VENV)-lowest
	$(BIN)/python -m tools.lowest_versions > $(VENV)-lowest/constraints.txt
	$(subst $(VENV),$(VENV)-lowest,$(BIN))/python -m pip install --quiet -c $(VENV)-lowest/constraints.txt --editable ".[all,test]"
	$(subst $(VENV),$(VENV)-lowest,$(BIN))/python -m pytest -n 2 --dist loadfile $(TESTS)

test-windows: $(VENV)/.dev
	PYTHON=$(BIN)/python tools/platforms/wine.sh -m pytest -n 2 --dist loadfile

test-arm64: $(VENV)/.dev
	PYTHON=$(BIN)/python tools/platforms/arm64.sh -m pytest --ignore tests/corpus/features/test_encoders.py \
		tests/corpus/features tests/classifier/test_blocks.py tests/classifier/search/test_search.py

faults: $(VENV)/.dev
	$(BIN)/python -m tools.faults --kills 450 --failed-writes 150 --flips 400

scale: $(VENV)/.dev
	$(BIN)/python -m tools.benchmark.scale $(FLAGS)

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[$*]"
	touch $@

clean:
	rm -rf $(VENV) $(VENV)-lowest demo build dist
