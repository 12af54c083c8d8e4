# Training, on the CPU or on NVIDIA's cards. Build it from the repository's root; see docs/devices.md.
FROM python:3.12-slim-bookworm

# Paddle needs OpenMP. Debian keeps only a package's newest version, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*

# Paddle's builds for cards bring CUDA's libraries with them. The host supplies only the driver.
ARG PADDLE=paddlepaddle
ARG PADDLE_INDEX=https://pypi.org/simple
RUN pip install --no-cache-dir --index-url "$PADDLE_INDEX" "$PADDLE==3.2.2"

COPY pyproject.toml setup.py MANIFEST.in README.md /src/
COPY configs /src/configs
COPY ppcore /src/ppcore
RUN pip install --no-cache-dir "/src[train,video,text]"

# Whichever user runs it, downloads and compiled kernels stay in the folder that is mounted here.
ENV HOME=/work
WORKDIR /work
ENTRYPOINT ["ppcore"]
CMD ["doctor"]
