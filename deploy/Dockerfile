# In the root of the repository: docker build -f deploy/Dockerfile -t nl2sql:0.1.0 .
FROM python:3.11-slim-bookworm AS build
COPY . /src
RUN python -m venv /opt/nl2sql && /opt/nl2sql/bin/pip install --no-cache-dir /src

FROM python:3.11-slim-bookworm
# The embedded model's runtime needs it.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/nl2sql /opt/nl2sql
RUN useradd --uid 10001 --user-group --create-home --home-dir /var/lib/nl2sql nl2sql
USER 10001:10001
WORKDIR /var/lib/nl2sql
ENV PATH=/opt/nl2sql/bin:$PATH \
    NL2SQL_HOME=/var/lib/nl2sql/state \
    XDG_CACHE_HOME=/var/lib/nl2sql/cache \
    NL2SQL_PROXY_LISTEN=0.0.0.0:6543 \
    NL2SQL_HTTP_LISTEN=0.0.0.0:8080 \
    NL2SQL_LOG_FORMAT=json
VOLUME /var/lib/nl2sql
EXPOSE 6543 8080
ENTRYPOINT ["nl2sql"]
CMD ["--help"]
