# docker build -f deploy/Dockerfile -t gpuprim .

# Debian 12 or Ubuntu 22.04, or later. CUDA comes from the toolchain, and the driver from the host.
ARG BASE=debian:12-slim

FROM $BASE AS base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates openssl \
    && rm -rf /var/lib/apt/lists/*

FROM base AS build
RUN apt-get update && apt-get install --yes --no-install-recommends curl
WORKDIR /src
ENV LANG=C.UTF-8 PIP_CERT=/etc/ssl/certs/ca-certificates.crt
COPY CMakeLists.txt CMakePresets.json dev environment.yml ./
COPY proto proto
COPY kernels kernels
COPY server server
COPY client client
COPY deploy/package deploy/package
ARG CUDA=13
ARG CUDAARCHS
ARG GPUPRIM_COMMIT
# Packaging takes licence texts from conda's package cache, so it lives as long as the toolchain.
RUN --mount=type=cache,id=gpuprim-toolchain,target=/src/.toolchain,sharing=locked \
    MAMBA_ROOT_PREFIX=/src/.toolchain/mamba ./dev package --cuda "$CUDA" --no-wheel \
    && mkdir /opt/gpuprim \
    && tar -xf dist/*.tar.gz -C /opt/gpuprim --strip-components=1

FROM base
LABEL org.opencontainers.image.title=gpuprim \
      org.opencontainers.image.description="Reduce, scan and sort on a GPU, over gRPC"
COPY --from=build /opt/gpuprim /opt/gpuprim
COPY deploy/image/gpuprim-credentials deploy/image/gpuprim-ready /usr/local/bin/
# A new volume takes the owner of the folder that it covers.
RUN groupadd --gid 7437 gpuprim \
    && useradd --uid 7437 --gid 7437 --home-dir /nonexistent --shell /usr/sbin/nologin gpuprim \
    && install -d -o gpuprim -g gpuprim /var/cache/gpuprim /etc/gpuprim/server /etc/gpuprim/client
# NVIDIA_VISIBLE_DEVICES stays unset: "all" would hand every GPU to a pod that asked for none.
ENV PATH=/opt/gpuprim/bin:$PATH \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    GPUPRIM_LISTEN=0.0.0.0:7437 \
    GPUPRIM_METRICS_LISTEN=127.0.0.1:9437 \
    GPUPRIM_CACHE_DIR=/var/cache/gpuprim
USER 7437:7437
VOLUME /var/cache/gpuprim
EXPOSE 7437
HEALTHCHECK --interval=10s --timeout=5s --start-period=2m CMD ["gpuprim-ready"]
ENTRYPOINT ["gpuprimd"]
