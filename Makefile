# Every target sets up what it needs. Rust 1.100 and Python 3.14 are the only requirements.
PYTHON ?= python3
VENV := .venv
export VIRTUAL_ENV := $(abspath $(VENV))
export PATH := $(VIRTUAL_ENV)/bin:$(PATH)

.PHONY: build demo test lint format bench docs check-install

$(VENV)/ready: pyproject.toml
	test -d $(VENV) || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet "pip>=25.1"
	$(VENV)/bin/python -m pip install --quiet --group dev
	touch $@

build: $(VENV)/ready
	$(VENV)/bin/maturin develop --release --quiet > /dev/null

demo: build
	$(VENV)/bin/python examples/demo.py

lint: build
	cargo fmt --all --check
	cargo clippy --quiet --workspace --all-targets -- -D warnings
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .
# Ruff lets a package import private names from its own modules.
	! grep -rnE --include='*.py' 'from \.[a-z_.]*[a-z] import (.*, )?_[A-Za-z]' python
	$(VENV)/bin/lint-imports --no-cache
	$(VENV)/bin/mypy
	$(VENV)/bin/python -m mypy.stubtest learnspace._core --allowlist tests/stubtest-allowlist.txt

test: lint
	cargo test --quiet
	$(VENV)/bin/pytest --quiet

format: $(VENV)/ready
	cargo fmt --all
	$(VENV)/bin/ruff format .
	$(VENV)/bin/ruff check --fix .

docs: build
	$(VENV)/bin/python -m pip install --quiet --group docs
	$(VENV)/bin/mkdocs build --quiet

# Installs the wheel, the sdist and the last commit in clean environments. This takes minutes.
# CHECKS passes arguments on, as in `make check-install CHECKS="wheel --python python3.14"`.
check-install: $(VENV)/ready
	$(VENV)/bin/python tests/check_install.py $(CHECKS)

# BENCH picks benchmarks by name, as in `make bench BENCH="listed tree"`.
bench: build
	$(VENV)/bin/python -m pip install --quiet --group bench
	$(VENV)/bin/python benches/run.py $(BENCH)
