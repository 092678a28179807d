# From the repository's root: docker build -f deploy/Dockerfile -t linkpilot .
FROM python:3.11-slim-bookworm AS build
COPY . /src/linkpilot
RUN python3 -m venv /opt/linkpilot
RUN /opt/linkpilot/bin/pip install --quiet --no-cache-dir --no-compile "/src/linkpilot[valkey]"
RUN /opt/linkpilot/bin/pip uninstall --quiet --yes pip setuptools \
    && find /opt/linkpilot -type d -name tests -prune -exec rm -r {} +
RUN install -m 755 /src/linkpilot/deploy/entrypoint.sh /opt/linkpilot/bin/entrypoint.sh
# A short load and simulation compile the server's kernels and the simulator's, and only the
# modules in use.
RUN mkdir /opt/linkpilot/kernels /var/cache/linkpilot \
    && export NUMBA_CACHE_DIR=/var/cache/linkpilot \
    && /opt/linkpilot/bin/entrypoint.sh load --duration 0.1 \
    && /opt/linkpilot/bin/entrypoint.sh sim --duration 0.1 \
    && cp -R /var/cache/linkpilot/. /opt/linkpilot/kernels \
    && chmod -R a+rX /opt/linkpilot/kernels

FROM python:3.11-slim-bookworm
COPY --from=build /opt/linkpilot /opt/linkpilot
RUN install -d -o 65532 -g 65532 /var/lib/linkpilot
ENV PATH=/opt/linkpilot/bin:$PATH \
    NUMBA_CACHE_DIR=/tmp/kernels \
    MPLCONFIGDIR=/tmp/matplotlib \
    LINKPILOT_STATE=/var/lib/linkpilot/linkpilot.db \
    LINKPILOT_HEALTH=127.0.0.1:50052
USER 65532:65532
WORKDIR /var/lib/linkpilot
VOLUME /var/lib/linkpilot
EXPOSE 50051 9464
HEALTHCHECK --interval=10s --timeout=10s --start-period=120s \
    CMD linkpilot health --server "$LINKPILOT_HEALTH"
ENTRYPOINT ["/opt/linkpilot/bin/entrypoint.sh"]
CMD ["serve", "--listen", "0.0.0.0:50051", "--metrics", "0.0.0.0:9464"]
