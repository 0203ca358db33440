# Every target sets up what it needs, and is safe to run again.

VENV := .venv/bin
HALOSCOPE := target/release/haloscope
# What `make bench` measures, such as `make bench ONLY=kernel`; by default everything.
ONLY :=
# Passed to JupyterLab, such as `make lab JUPYTER_FLAGS=--no-browser`.
JUPYTER_FLAGS :=

.PHONY: lab test soak lint bench dist docs build test-setup

lab:
	setup/install lab
	cargo build --release --workspace
	bash setup/steps/rust.sh || echo "Rust cells are not set up; everything else works."
	$(HALOSCOPE) install --prefix .venv
	$(HALOSCOPE) lab start saxpy work/saxpy
	$(VENV)/jupyter lab --ServerApp.root_dir=work $(if $(filter 0,$(shell id -u)),--allow-root) \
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

bench: build
	PYTHONPATH=tests/support:tests $(VENV)/python -m bench $(ONLY)

dist: test-setup
	rm -rf dist
	$(VENV)/hatchling build --target wheel

docs:
	cargo run --quiet --release --package haloscope -- reference > docs/magics.md

build: test-setup
	cargo build --release --workspace
	for step in $(wildcard setup/steps/*.sh); do bash "$$step" || exit; done

test-setup:
	setup/install all
