# Every target sets up what it needs. Rust 1.100 and Python 3.14 are the only requirements.
PYTHON ?= python3
VENV := .venv
export VIRTUAL_ENV := $(abspath $(VENV))
export PATH := $(VIRTUAL_ENV)/bin:$(PATH)
# Cargo would look for a job server that make does not hand to it.
unexport MAKEFLAGS MFLAGS
# Tests start many interpreters, and without cached bytecode each would compile numpy and polars.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: build installed example demo test test-rust test-python lint lint-rust lint-python types format bench docs check-install

$(VENV)/builder:
	test -d $(VENV) || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet "pip>=26.2"
	$(VENV)/bin/python -m pip install --quiet --group build
	touch $@

$(VENV)/ready: pyproject.toml $(VENV)/builder
	$(VENV)/bin/python -m pip install --quiet --no-compile --group dev
	$(VENV)/bin/python -m pip install --quiet --no-compile --only-deps .
	touch $@

# Without a group, maturin would install all the development tools.
build: $(VENV)/builder
	$(VENV)/bin/maturin develop --release --group build --quiet > /dev/null

# The build installs too, so it waits for the development tools.
installed: $(VENV)/ready
	$(MAKE) --no-print-directory build

demo: build
	$(VENV)/bin/python examples/demo.py

lint: lint-rust lint-python

# PyO3 asks the environment's Python for its version.
lint-rust: $(VENV)/builder
	cargo fmt --all --check
	nice cargo clippy --quiet --workspace --all-targets -- -D warnings

types: $(VENV)/ready
	nice $(VENV)/bin/mypy

lint-python: installed types
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .
# Ruff lets a package import private names from its own modules.
	! grep -rnE --include='*.py' 'from \.[a-z_.]*[a-z] import (.*, )?_[A-Za-z]' python
	$(VENV)/bin/lint-imports --no-cache
	$(VENV)/bin/python -m mypy.stubtest learnspace._core --allowlist tests/stubtest-allowlist.txt \
	    --mypy-config-file tests/stubtest.ini

# The parts have long stretches on one core, which the linters fill at a low priority.
test:
	$(MAKE) --no-print-directory --jobs=5 test-python test-rust lint

# A Python test runs this program. Building it also builds the core while pip is still at work.
example:
	cargo build --quiet --release --workspace --example assess

# With these flags, the dependencies that were built for the extension are used again. To optimise
# the core once more would take longer than the tests do without.
test-rust: installed
	cargo test --quiet --release --workspace --doc
	cargo test --quiet --release --workspace --tests \
	    --config profile.release.package.learnspace.opt-level=0 \
	    --config profile.release.package.learnspace.debug-assertions=true \
	    --config profile.release.package.learnspace.overflow-checks=true

test-python: example installed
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
bench: installed
	$(VENV)/bin/python -m pip install --quiet --group bench
	$(VENV)/bin/python benches/run.py $(BENCH)
