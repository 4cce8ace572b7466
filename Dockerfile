# `make image` builds this and tries it out.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS system
# ssh needs libnss-wrapper under a uid with no passwd entry, as in Fleet's pod.
# Debian's git depends on Perl's library, which fetching does not use.
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates git libnss-wrapper openssh-client python3 tini \
 && apt-get clean \
 && rm -rf /var/lib/apt/lists/* /usr/share/perl /usr/lib/*/perl /usr/lib/*/libperl.so.* \
 && groupadd --gid 10001 fleetns \
 && useradd --uid 10001 --gid 10001 --home-dir /tmp --no-create-home --no-log-init fleetns

FROM ${BASE} AS build
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends ca-certificates python3-venv \
 && python3 -m venv /opt/installer \
 && python3 -m venv --without-pip /opt/fleetns
COPY . /src
# Both secrets are optional: a pip.conf that names a package index, and the authority that it is trusted by.
RUN --mount=type=secret,id=pip.conf --mount=type=secret,id=pip-ca.crt \
    PIP_CONFIG_FILE=/run/secrets/pip.conf PIP_CONSTRAINT=/src/requirements-dev.txt \
    /opt/installer/bin/pip --python /opt/fleetns/bin/python install --quiet --no-cache-dir '/src[identity]'
# The Kubernetes client's asyncio twin and the bytecode of its typed classes: 90 MB that fleetns never loads.
RUN cd /opt/fleetns/lib/python3*/site-packages/kubernetes \
 && rm -rf aio client/api/__pycache__ client/models/__pycache__ \
 && /opt/fleetns/bin/python -c 'import fleetns._kube.connect'

FROM system
LABEL org.opencontainers.image.title="fleetns" \
      org.opencontainers.image.description="Keeps Kubernetes namespaces labelled and annotated as git says." \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /opt/fleetns /opt/fleetns
COPY deploy/entrypoint.sh /usr/local/bin/fleetns
RUN chmod 755 /usr/local/bin/fleetns && ln -s /opt/fleetns/lib/python3*/site-packages/fleetns/_data /usr/share/fleetns
ENV HOME=/tmp PYTHONUNBUFFERED=1
USER 10001:10001
EXPOSE 8090
ENTRYPOINT ["fleetns"]
