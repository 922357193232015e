# Sourced from the repository's root: installs PyTorch and the other peers in $peers, once.
peers=${CARGO_TARGET_DIR:-target}/peers

if [ ! -e "$peers/ready" ]; then
    rm -rf "$peers"
    # conda-forge's PyTorch has MKL and no CUDA; PyPI's is several gigabytes.
    if command -v micromamba >/dev/null; then
        micromamba create --yes --quiet --prefix "$(realpath -m "$peers")" --channel conda-forge python=3.12 pip pytorch-cpu
    else
        python3 -m venv "$peers"
        "$peers/bin/python" -m pip install --quiet torch
    fi
    "$peers/bin/python" -m pip install --quiet onnx onnxruntime threadpoolctl
    # PyPI's NumPy brings OpenBLAS, so that both BLAS libraries take part.
    "$peers/bin/python" -m pip install --quiet --force-reinstall --no-deps numpy
    touch "$peers/ready"
fi
