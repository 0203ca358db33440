# Every target sets up what it needs, and is safe to run again.

VENV := .venv/bin
# Where `setup/install` puts Node.js, if the machine's is too old for the tests.
export PATH := $(CURDIR)/target/node/bin:$(PATH)
# With these, what is built loads on the older systems that clusters have.
PORTABLE := RUSTC_WRAPPER="$(CURDIR)/setup/portable-rustc" HALOSCOPE_PYTHON="$(CURDIR)/$(VENV)/python"
# What `make bench` measures, such as `make bench ONLY=kernel`; by default everything.
ONLY :=
# Passed to JupyterLab, such as `make lab JUPYTER_FLAGS=--no-browser`.
JUPYTER_FLAGS :=

.PHONY: lab test soak lint bench dist docs build test-setup

lab:
	setup/install lab
	cargo build --profile lab --workspace --exclude haloscope-rust-cells
	setup/build-extension .venv
	ln -sf ../../setup/get-rust-cells target/lab/
	ln -sf ../../target/lab/haloscope $(VENV)/
	$(VENV)/haloscope install --prefix .venv
	$(VENV)/haloscope lab start saxpy work/saxpy
	PATH="$(CURDIR)/$(VENV):$$PATH" jupyter lab --ServerApp.root_dir=work $(if $(filter 0,$(shell id -u)),--allow-root) \
		--ServerApp.terminado_settings='{"shell_command": ["$(or $(shell echo $$SHELL),bash)"]}' \
		$(JUPYTER_FLAGS) work/saxpy/saxpy.ipynb

test: build dist
	cargo test --workspace --exclude haloscope-rust-cells
	$(VENV)/pytest --numprocesses 3 --dist worksteal

soak: build
	HALOSCOPE_SOAK=$${HALOSCOPE_SOAK:-1} $(VENV)/pytest --numprocesses 3 tests/faults/test_faults*.py

lint: test-setup
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- -D warnings
	$(VENV)/ruff check
	$(VENV)/ruff format --check
	$(VENV)/mypy
	setup/lint-others
	setup/build-extension
	npm --prefix kernel/jupyterlab run lint

bench: build
	PYTHONPATH=tests/support:tests $(VENV)/python -m bench $(ONLY)

dist: test-setup
	rm -rf dist
	$(VENV)/hatchling build --target wheel

docs:
	cargo run --quiet --release --package haloscope -- reference > docs/magics.md

build: test-setup
	$(PORTABLE) cargo build --release --workspace
	for step in $(wildcard setup/steps/*.sh); do bash "$$step" || exit; done

test-setup:
	setup/install all
