# The server for a bundle, without Paddle. Build it from the repository's root; see docs/devices.md.
FROM python:3.12-slim-bookworm

COPY pyproject.toml setup.py MANIFEST.in README.md /src/
COPY configs /src/configs
COPY ppcore /src/ppcore
RUN pip install --no-cache-dir "/src[serve,text]" \
    && useradd --create-home --uid 1000 ppcore

# It listens on every address, so it does not start until it is given a key.
# hadolint ignore=DL3064
ENV PPCORE_API_KEY=
USER 1000
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health')"]
ENTRYPOINT ["ppcore", "serve", "/bundle", "--host", "0.0.0.0"]
