# Oktivo on PostgreSQL and Redis, for an https proxy on the same machine.
# Settings come from deploy/.env: see docs/deployment.md.
name: oktivo

x-oktivo: &oktivo
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  env_file: .env
  environment:
    OKTIVO_DATABASE_URL: postgres://oktivo:${POSTGRES_PASSWORD:?set it in deploy/.env}@postgres/oktivo
    OKTIVO_REDIS_URL: redis://redis:6379/0
  # Shared, so that the server and the worker have the same generated keys.
  volumes:
    - data:/data
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_started
  restart: unless-stopped
  # A call in flight may take 30 s.
  stop_grace_period: 75s

services:
  server:
    <<: *oktivo
    command: [serve, --host, 0.0.0.0, --workers, "2"]
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      timeout: 10s
      start_period: 60s

  worker:
    <<: *oktivo
    command: [worker]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: oktivo
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, oktivo]
      interval: 2s
      retries: 30
    restart: unless-stopped

  redis:
    image: redis:7
    # It holds only the ids of waiting jobs, and those are announced again.
    command: [redis-server, --save, ""]
    restart: unless-stopped

volumes:
  data:
  postgres:
