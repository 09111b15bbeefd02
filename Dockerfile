ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS base
# RDKit's drawing code links against these.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libexpat1 libxext6 libxrender1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home casewise \
    && install -d -o casewise -g casewise /store
ENV PATH=/opt/casewise/bin:$PATH \
    PYTHONDONTWRITEBYTECODE=1 \
    PYTHONUNBUFFERED=1 \
    CASEWISE_STORE=/store

FROM base AS build-serve
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/source/constraints.txt
WORKDIR /source
COPY . .
RUN python -m venv /opt/casewise && /opt/casewise/bin/pip install .

FROM build-serve AS build-train
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN scripts/install-torch /opt/casewise/bin/pip && /opt/casewise/bin/pip install '.[train]'

FROM base AS train
COPY --from=build-train /opt/casewise /opt/casewise
USER 10001
ENV HOME=/home/casewise
WORKDIR /home/casewise
ENTRYPOINT ["casewise"]
CMD ["--help"]

# Last, so that it is the default. It has no torch, and writes nothing to its filesystem.
FROM base AS serve
COPY --from=build-serve /opt/casewise /opt/casewise
USER 10001
ENV CASEWISE_HOST=0.0.0.0 CASEWISE_PORT=8000
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['CASEWISE_PORT'])); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["casewise"]
CMD ["serve"]
