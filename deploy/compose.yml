# cp example.env .env, fill it in, and then: docker compose up --build --detach --scale worker=2
name: cxr-pacs

x-role: &role
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  env_file: .env
  environment:
    CXR_PACS_DATABASE_URL: postgresql://cxr@postgres:5432/cxr
    CXR_PACS_BROKER_URL: redis://redis:6379/0
  volumes: [data:/data]
  networks: [inside, outside]
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}
  restart: unless-stopped
  stop_grace_period: 15s
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  # A core dump would hold images.
  ulimits: {core: 0}

services:
  listener:
    <<: *role
    command: [listen]
    ports: ["${CXR_PACS_PORT:-11112}:${CXR_PACS_PORT:-11112}"]

  worker:
    <<: *role
    command: [work]
    networks: [inside]

  web:
    <<: *role
    command: [web]
    ports: ["127.0.0.1:${CXR_PACS_WEB_PORT:-8080}:${CXR_PACS_WEB_PORT:-8080}"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.urlopen("http://127.0.0.1:${CXR_PACS_WEB_PORT:-8080}/readyz")
      start_period: 30s

  postgres:
    image: postgres:15
    # The details of an error may quote a patient's row.
    command: [postgres, -c, log_error_verbosity=terse]
    environment:
      POSTGRES_USER: cxr
      POSTGRES_PASSWORD: ${PGPASSWORD:?Set PGPASSWORD in .env}
    volumes: [database:/var/lib/postgresql/data]
    networks: [inside]
    restart: unless-stopped
    shm_size: 256m
    healthcheck:
      # Over TCP, which the server that sets up a new database does not open.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, cxr]
      interval: 5s
      start_period: 60s

  redis:
    image: redis:7
    # The database is the queue of record, so Redis keeps nothing.
    command: [redis-server, --save, "", --appendonly, "no"]
    networks: [inside]
    restart: unless-stopped
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

networks:
  inside: {internal: true}
  outside:

volumes:
  data:
  database:
