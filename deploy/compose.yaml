# PostgreSQL, one server and two kinds of worker. docs/deploying.md lists the variables.
name: midrun

x-midrun: &midrun
  build: ..
  restart: unless-stopped
  stop_grace_period: 75s # A tool with side effects is allowed to finish.
  depends_on:
    postgres:
      condition: service_healthy
  environment:
    MIDRUN_DATABASE_URL: postgresql://midrun@postgres/midrun
    PGPASSWORD: ${POSTGRES_PASSWORD:?set a password for PostgreSQL}
    MIDRUN_HTTP__TOKEN: ${MIDRUN_HTTP__TOKEN:?set a long random API token}
    MIDRUN_MODEL__API_KEY: ${MIDRUN_MODEL__API_KEY:-}
    MIDRUN_TELEGRAM__TOKEN: ${MIDRUN_TELEGRAM__TOKEN:-}
    FORWARDED_ALLOW_IPS: ${FORWARDED_ALLOW_IPS:-127.0.0.1}
  volumes:
    - ${PROJECT_DIR:-../samples}:/project:ro
    - models:/cache

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    command: ["postgres", "-c", "max_connections=300"]
    environment:
      POSTGRES_USER: midrun
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set a password for PostgreSQL}
    healthcheck:
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=midrun"]
      interval: 2s
      retries: 30
    volumes:
      - database:/var/lib/postgresql/data

  serve:
    <<: *midrun
    command: ["serve", "--queues", "none"]
    ports:
      - "127.0.0.1:8470:8470"

  agent:
    <<: *midrun
    command: ["worker", "--queues", "agent"]

  media:
    <<: *midrun
    command: ["worker", "--queues", "media"]

volumes:
  database:
  models:
