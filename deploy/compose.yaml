# Copy env.example to .env and fill it in. Then: docker compose up
name: nl2sql

services:
  proxy:
    build: { context: .., dockerfile: deploy/Dockerfile }
    image: nl2sql:0.1.0
    command: [serve, "${DATABASE_URL:?Set DATABASE_URL in .env}"]
    environment:
      PGPASSWORD: ${DATABASE_PASSWORD:?Set DATABASE_PASSWORD in .env}
      MYSQL_PWD: ${DATABASE_PASSWORD}
      NL2SQL_STORE_URL: postgresql://nl2sql:${STORE_PASSWORD:?Set STORE_PASSWORD in .env}@store/nl2sql
      NL2SQL_MODEL_URL: ${MODEL_URL:-}
      NL2SQL_MODEL_NAME: ${MODEL_NAME:-}
      NL2SQL_MODEL_API_KEY: ${MODEL_API_KEY:-}
      NL2SQL_HTTP_ADMINS: ${ADMINS:-}
    # Only this machine, until you have set up TLS.
    ports: ["127.0.0.1:6543:6543", "127.0.0.1:8080:8080"]
    extra_hosts: ["host.docker.internal:host-gateway"]
    volumes: ["proxy:/var/lib/nl2sql", "spool:/tmp"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    init: true
    stop_grace_period: 45s
    restart: unless-stopped
    depends_on:
      store: { condition: service_healthy }
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/readyz')"]
      start_period: 30s

  store:
    image: pgvector/pgvector:pg18
    environment:
      POSTGRES_USER: nl2sql
      POSTGRES_PASSWORD: ${STORE_PASSWORD}
    volumes: ["store:/var/lib/postgresql"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=nl2sql]
      interval: 5s

  # With an NVIDIA GPU: MODEL_URL=http://model:8000/v1, and docker compose --profile model up
  model:
    profiles: [model]
    image: vllm/vllm-openai:v0.11.0
    command: [--model, "${MODEL_NAME:-Qwen/Qwen2.5-Coder-7B-Instruct}", --max-model-len, "16384"]
    volumes: ["model:/root/.cache/huggingface"]
    shm_size: 2g
    restart: unless-stopped
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

volumes:
  proxy:
  spool:
  store:
  model:
