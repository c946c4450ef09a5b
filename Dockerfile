FROM python:3.15-slim AS build
COPY . /source
RUN python -m venv /opt/keyatlas \
    && /opt/keyatlas/bin/pip install --no-cache-dir \
        -f https://download.pytorch.org/whl/cpu/torch/ '/source[postgres]'

FROM python:3.15-slim
RUN useradd --system --uid 999 --home-dir /var/lib/keyatlas keyatlas \
    && install -d -o keyatlas -m 700 /var/lib/keyatlas
COPY --from=build /opt/keyatlas /opt/keyatlas
# The root file system may be read-only, so the libraries' caches go to /tmp.
ENV PATH=/opt/keyatlas/bin:$PATH KEYATLAS_HOME=/var/lib/keyatlas HOME=/tmp NUMBA_CACHE_DIR=/tmp
USER keyatlas
VOLUME /var/lib/keyatlas
EXPOSE 8501
HEALTHCHECK --interval=10s --start-period=30s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8501); c.request('GET', '/api/v1/health'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["keyatlas"]
CMD ["serve", "--host", "0.0.0.0", "--behind-tls-proxy"]
