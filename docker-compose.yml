# One host, with nothing published beyond loopback. docs/going-live.md has the steps.
#
# No password has a default: `tonrail init --compose` writes them to .env, and without its own
# each server refuses to start. `docker compose up sandbox` needs none of them.
name: tonrail

x-image: &image
  build: {context: ., target: product}
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-redis: &redis
  TONRAIL_REDIS_URL: redis://:${REDIS_PASSWORD:-}@redis:6379/0

x-database: &database
  TONRAIL_DATABASE_URL: postgresql://tonrail:${POSTGRES_PASSWORD:-}@postgres:5432/tonrail

x-settings: &settings
  <<: [*redis, *database]
  TONRAIL_CONFIG: /etc/tonrail/tonrail.toml
  TONRAIL_TONCENTER_URL: ${TONRAIL_TONCENTER_URL:-}
  TONRAIL_TONCENTER_KEY: ${TONRAIL_TONCENTER_KEY:-}
  TONRAIL_AML_URL: ${TONRAIL_AML_URL:-}
  TONRAIL_AML_KEY: ${TONRAIL_AML_KEY:-}
  TONRAIL_AML_ACCESS_ID: ${TONRAIL_AML_ACCESS_ID:-}

x-engine: &engine
  <<: *image
  restart: unless-stopped
  environment: *settings
  # For the secrets of your webhooks and plug-ins.
  env_file: [{path: secrets/extra.env, required: false}]
  # Mount the directory, not its files, so that a deny list replaced by a rename is seen.
  volumes: ["./config:/etc/tonrail:ro"]
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-worker-health: &worker-health
  test: [CMD-SHELL, 'celery -A worker inspect ping --timeout 10 --destination "celery@$$(hostname)"']
  interval: 60s
  timeout: 30s
  start_period: 60s

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: tonrail
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    command: [postgres, -c, max_connections=300]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the server that runs during the first set-up listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=tonrail]
      interval: 5s
      start_period: 60s

  # No accepted operation depends on its data. Its watermark shows whether Postgres lost commits.
  redis:
    image: redis:8
    restart: unless-stopped
    user: redis
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:-}
    command:
      - sh
      - -c
      - >-
        exec redis-server --requirepass "$${REDISCLI_AUTH:?set REDIS_PASSWORD in .env}"
        --maxmemory-policy noeviction --save "" --appendonly yes
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s

  migrate:
    <<: *image
    environment: *database
    command: [tonrail, db, upgrade]
    depends_on:
      postgres: {condition: service_healthy}

  # Add more with `docker compose up -d --scale worker=3`.
  worker:
    <<: *engine
    command: [celery, -A, worker, worker, --loglevel=INFO, --exclude-queues=signing]
    healthcheck: *worker-health
    stop_grace_period: 1m

  # The only service with the wallet's key.
  signer:
    <<: *engine
    command: [celery, -A, worker, worker, --loglevel=INFO, --queues=signing]
    environment:
      <<: *settings
      TONRAIL_WALLET_MNEMONIC_FILE: /run/secrets/wallet-mnemonic
    secrets: [wallet-mnemonic]
    healthcheck: *worker-health
    stop_grace_period: 1m

  api:
    <<: *engine
    command: [tonrail, serve, --host=0.0.0.0, --port=8000]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as web; web.urlopen("http://127.0.0.1:8000/health/ready")
      interval: 15s
      start_period: 30s

  flower:
    <<: *image
    restart: unless-stopped
    environment:
      <<: *redis
      TONRAIL_FLOWER_AUTH: ${TONRAIL_FLOWER_AUTH:-}
    command: [celery, -A, worker, flower, --address=0.0.0.0, --port=5555]
    ports: ["127.0.0.1:5555:5555"]
    depends_on:
      redis: {condition: service_healthy}
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as web; web.urlopen("http://127.0.0.1:5555/healthcheck")
      interval: 15s
      start_period: 30s

  sandbox:
    <<: *image
    profiles: [sandbox]
    build: {context: ., target: sandbox}
    # The emulator has no build for Linux on ARM.
    platform: linux/amd64
    # It picks free ports, and listens on loopback only.
    network_mode: host
    init: true
    command: [tonrail, sandbox, --dir=/home/tonrail/sandbox]
    volumes: ["sandbox:/home/tonrail"]
    stop_grace_period: 1m
    healthcheck:
      test: [CMD, test, -f, /home/tonrail/sandbox/env]
      interval: 5s
      start_period: 60s

volumes:
  postgres:
  redis:
  sandbox:

secrets:
  wallet-mnemonic:
    file: secrets/wallet-mnemonic
