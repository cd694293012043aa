# docs/deploy.md says how to run this image, and what has been checked.
ARG BASE_IMAGE=pytorch/pytorch:2.14.1-cuda13.0-cudnn9-runtime
FROM ${BASE_IMAGE}

SHELL ["/bin/bash", "-o", "pipefail", "-c"]

# The environment sees the base image's packages, and overrides them without uninstalling any.
RUN python -m venv --system-site-packages --without-pip /opt/venv
ENV PATH=/opt/venv/bin:${PATH}

# Dependencies come first, so that a change to the code reuses their layer.
# The base image's torch and torchvision take the place of the pinned ones: they are built for its CUDA.
WORKDIR /opt/src
COPY pyproject.toml constraints.txt ./
RUN python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" > requirements.txt \
    && grep -vE '^torch(vision)?==' constraints.txt > pins.txt \
    && python -m pip list --format freeze | grep -E '^torch(vision)?==' >> pins.txt \
    && python -m pip install --no-cache-dir --constraint pins.txt --requirement requirements.txt

COPY . .
RUN python -m pip install --no-cache-dir --no-deps . \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /tmp app \
    && install -d -m 1777 /workspace/data /workspace/runs

# Any uid can write to /tmp, where Numba and W&B then keep their caches.
# PYTHONSAFEPATH and PYTHONNOUSERSITE keep a mounted app.py or ~/.local from replacing what is installed.
ENV HOME=/tmp PYTHONSAFEPATH=1 PYTHONNOUSERSITE=1 PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /workspace
VOLUME ["/workspace/data", "/workspace/runs"]

# With no shell in between, SIGTERM reaches the trainer, which saves and exits with 143.
ENTRYPOINT ["python", "-m", "app"]
CMD ["--help"]
