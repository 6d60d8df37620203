# docker compose up --build --scale worker=3
# docker compose --profile gpu up --build

x-cubekiln: &cubekiln
  build: .
  init: true
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  stop_grace_period: 200s # Time to finish the jobs in hand: one compile and one run.
  environment: &environment
    CUBEKILN_REDIS_URL: redis://redis:6379/0
  depends_on:
    redis:
      condition: service_healthy

services:
  api:
    <<: *cubekiln
    command: [serve, --workers, "0"]
    environment:
      <<: *environment
      CUBEKILN_TOKEN: ${CUBEKILN_TOKEN:-}
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      start_period: 30s

  worker:
    <<: *cubekiln
    command: [worker]

  gpu-worker:
    <<: *cubekiln
    profiles: [gpu]
    build:
      context: .
      args:
        EXTRAS: "[gpu]"
    command: [worker, --gpu, required]
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

  redis:
    image: redis:7-alpine
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    restart: unless-stopped
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s

volumes:
  redis:
