# paddle2onnx, which export needs, has no build for Python 3.13. All else works there.
PYTHON ?= $(firstword $(foreach name,python3.12 python3.11,$(shell $(name) -c '' 2>/dev/null && echo $(name))) python3)
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := output/demo
# Paddle's two builds share their files, so one for a GPU must not get the other put over it.
HAS_GPU_BUILD := $(wildcard $(VENV)/lib/*/site-packages/paddlepaddle_gpu-*)
USER_EXTRA := $(if $(HAS_GPU_BUILD),train,cpu)
DEV_EXTRA := $(if $(HAS_GPU_BUILD),test,dev)

.PHONY: demo test lint docs bench

demo: $(VENV)/.$(USER_EXTRA)
	$(BIN)/python dataset/shapes/generate.py output/shapes
	$(BIN)/python tools/train.py -c demo --data output/shapes --eval
	$(BIN)/python tools/infer.py --weights $(DEMO)/model_final.pdparams \
		--infer_list output/shapes/valid.txt --output_dir $(DEMO)/predictions

test: $(VENV)/.$(DEV_EXTRA)
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: $(VENV)/.$(DEV_EXTRA)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.$(DEV_EXTRA)
	$(BIN)/mkdocs $(or $(ARGS),build)

bench: $(VENV)/.$(USER_EXTRA)
	$(BIN)/python -m benchmarks.speed $(ARGS)

# A marker for each extra that is installed.
$(VENV)/.%: pyproject.toml
	test -d $(VENV) || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	$(if $(filter $(DEV_EXTRA),$*),$(BIN)/python -m pip install --quiet --no-deps pnnx)
	touch $@
