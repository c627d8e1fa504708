# One machine, with PostgreSQL and Redis. docs/how-to/deploy.md says what goes in .env.
name: loose-ends

x-process: &process
  build: .
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 30s
  env_file: .env
  environment:
    LOOSE_ENDS_DATABASE_URL: postgresql://loose_ends:${POSTGRES_PASSWORD:?Set it in .env}@postgres/loose_ends
    LOOSE_ENDS_BROKER_URL: redis://redis:6379/0
    LOOSE_ENDS_SECRET_KEY: ${LOOSE_ENDS_SECRET_KEY:?Set it in .env}
    LOOSE_ENDS_BASE_URL: ${LOOSE_ENDS_BASE_URL:-http://127.0.0.1:8000}
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}

services:
  web:
    <<: *process
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      timeout: 10s
      start_period: 2m

  worker:
    <<: *process
    command: [worker]

  scheduler:
    <<: *process
    command: [scheduler]

  postgres:
    image: postgres:15
    command: [postgres, -c, max_connections=200, -c, jit=off]
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: loose_ends
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      # Use TCP, because the temporary server that creates the database listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, loose_ends]
      interval: 2s
      retries: 60

  # Messages only tell a worker to read the database, so Redis keeps nothing on disk.
  redis:
    image: redis:7
    command: [redis-server, --save, ""]
    restart: unless-stopped

volumes:
  database:
