# From the repository's root:
#   docker build -f deploy/Dockerfile -t cxr-pacs .
#   docker build -f deploy/Dockerfile -t cxr-pacs:cuda --build-arg EXTRAS=torch .
# torch's wheels carry the CUDA libraries, so both images have the same base.
FROM python:3.11-slim-bookworm AS base

FROM base AS build
ARG EXTRAS=""
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY cxr_pacs cxr_pacs
COPY migrations migrations
COPY workers workers
RUN python -m venv /opt/cxr-pacs \
    && /opt/cxr-pacs/bin/pip install --no-cache-dir --constraint constraints.txt ".${EXTRAS:+[$EXTRAS]}"

FROM base
RUN groupadd --gid 10001 cxr-pacs \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /tmp --shell /usr/sbin/nologin cxr-pacs \
    && install --directory --owner 10001 --group 10001 --mode 0700 /data
COPY --from=build /opt/cxr-pacs /opt/cxr-pacs
# Loopback in a container can't be published, so `-p` decides who reaches the console.
ENV PATH=/opt/cxr-pacs/bin:$PATH \
    CXR_PACS_DATA_DIR=/data \
    CXR_PACS_WEB_HOST=0.0.0.0
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 11112 8080
ENTRYPOINT ["cxr-pacs"]
CMD ["serve"]
