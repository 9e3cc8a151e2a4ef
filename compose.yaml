# A server and three workers on PostgreSQL and Redis.
# docs/how-to/run-on-several-machines.md says what to put in .env.
name: dagwright

x-dagwright: &dagwright
  build: .
  init: true
  restart: unless-stopped
  # Longer than DAGWRIGHT_SHUTDOWN_GRACE_SECONDS, so that calls under way can finish.
  stop_grace_period: 30s
  env_file:
    - path: .env
      required: false
  environment:
    DAGWRIGHT_DATABASE_URL: postgresql://dagwright:${DAGWRIGHT_POSTGRES_PASSWORD:?See docs/how-to/run-on-several-machines.md}@postgres/dagwright
    DAGWRIGHT_BROKER_URL: redis://redis
    DAGWRIGHT_ENCRYPTION_KEY: ${DAGWRIGHT_ENCRYPTION_KEY:?See docs/how-to/run-on-several-machines.md}
    DAGWRIGHT_PUBLIC_URL: ${DAGWRIGHT_PUBLIC_URL:-http://127.0.0.1:3000}
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_started

services:
  server:
    <<: *dagwright
    ports:
      - 127.0.0.1:3000:3000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:3000/api/ready')"]
      interval: 10s
      start_period: 60s

  worker:
    <<: *dagwright
    command: [worker]
    deploy:
      replicas: 3

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: dagwright
      POSTGRES_PASSWORD: ${DAGWRIGHT_POSTGRES_PASSWORD:?See docs/how-to/run-on-several-machines.md}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which the server that sets up a new volume does not listen on.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=dagwright]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    restart: unless-stopped
    # It holds nothing that needs to be kept.
    command: [redis-server, --save, ""]

volumes:
  postgres:
