PYTHON ?= python3
BIN := .venv/bin
DEMO := lightning_logs/handwriting.onnx

.PHONY: fit demo test lint benchmark results

fit: .venv/.installed
	$(BIN)/python scripts/fit.py $(ARGS)

# Train the handwriting preset once, then open its drawing pad.
demo: .venv/.installed-demo $(DEMO)
	$(BIN)/mnist-lit serve $(DEMO) --open $(ARGS)

$(DEMO): | .venv/.installed-demo
	$(BIN)/python -c "import mnist_lit as m; m.export(m.fit(preset='handwriting'), '$@')"

test: .venv/.installed-dev
	$(BIN)/python -m pytest $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The peers get a folder of their own: SciPy in .venv would slow every `import lightning`.
benchmark: .venv/.installed-dev .venv/.peers
	$(BIN)/python -m benchmarks.speed --peer-path .venv/peers $(ARGS)

results: .venv/.installed
	$(BIN)/python -m benchmarks.results $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e .
	touch $@

.venv/.installed-demo: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e ".[export,serve]"
	touch $@ .venv/.installed

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e ".[dev]"
	touch $@ .venv/.installed .venv/.installed-demo

.venv/.peers: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --upgrade --target .venv/peers $$($(BIN)/python -c \
	  "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']['benchmark'])")
	touch $@
