# Tailrace on one host: nginx, two edges, two writers and Redis. docs/run/kubernetes.md says how to run it.
name: tailrace

x-confined: &confined
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  ulimits: {nofile: 131072}
  logging: {driver: local}  # rotates

x-server: &server
  <<: *confined
  image: tailrace
  pull_policy: never
  volumes: ["./deploy:/etc/tailrace:ro"]  # the folder, since a mounted file misses an editor's rename
  depends_on: [redis]
  stop_grace_period: 45s  # the drain's 20 s + 8 s + the longest filter_timeout

x-settings: &settings
  TAILRACE_CONFIG: /etc/tailrace/tailrace.toml
  TAILRACE_METRICS_BIND: 0.0.0.0:9090
  TAILRACE_REDIS: redis://redis:6379
  TAILRACE_REDIS_PASSWORD: &redis-password ${TAILRACE_REDIS_PASSWORD:?set it in .env}
  TAILRACE_EDGE_KEY: ${TAILRACE_EDGE_KEY:?set it in .env}

x-health: &health
  interval: 5s
  timeout: 5s
  start_period: 30s

x-edge: &edge
  <<: *server
  command: [edge, --bind, "0.0.0.0:8080"]
  environment:
    <<: *settings
    TAILRACE_TOKEN_SECRET: ${TAILRACE_TOKEN_SECRET:?set it in .env}
    TAILRACE_WRITER: http://nginx:8081
    TAILRACE_TRUSTED_PROXY: 172.29.80.0/24  # nginx, and a proxy on the host that ends TLS
  healthcheck:
    <<: *health
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/readyz')"]

x-writer: &writer
  <<: *server
  command: [writer, --bind, "0.0.0.0:8081"]
  environment:
    <<: *settings
    TAILRACE_API_KEY: ${TAILRACE_API_KEY:?set it in .env}
    TAILRACE_HOOK_SECRET: ${TAILRACE_HOOK_SECRET:-}
  extra_hosts: ["host.docker.internal:host-gateway"]  # for a filter or a webhook on this host
  healthcheck:
    <<: *health
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8081/readyz')"]

# Addresses are fixed because nginx looks a name up only when it starts.
services:
  nginx:
    <<: *confined
    image: nginx:stable-alpine
    user: "101:101"
    entrypoint: [nginx, -e, stderr, -c, /etc/nginx/nginx.conf, -g, "daemon off;"]
    stop_signal: SIGTERM  # the image's SIGQUIT would wait for streams that never end
    volumes: ["./deploy/nginx.conf:/etc/nginx/nginx.conf:ro"]
    sysctls: {net.ipv4.ip_local_port_range: 10000 65535}
    ports:
      - ${TAILRACE_EDGE_ADDRESS:-127.0.0.1:8080}:8080
      - ${TAILRACE_WRITER_ADDRESS:-127.0.0.1:8081}:8081
    depends_on: [edge-1, edge-2, writer-1, writer-2]
    networks: {default: {ipv4_address: 172.29.80.2}}

  edge-1:
    <<: *edge
    networks: {default: {ipv4_address: 172.29.80.11}}

  edge-2:
    <<: *edge
    networks: {default: {ipv4_address: 172.29.80.12}}

  writer-1:
    <<: *writer
    build: .  # for all four
    networks: {default: {ipv4_address: 172.29.80.21}}

  writer-2:
    <<: *writer
    networks: {default: {ipv4_address: 172.29.80.22}}

  redis:
    <<: *confined
    image: redis:8
    user: "999:999"
    entrypoint: [sh, /etc/redis/start-redis.sh]
    environment:
      REDISCLI_AUTH: *redis-password
    volumes:
      - ./k8s/components/redis:/etc/redis:ro
      - redis:/data
    stop_grace_period: 60s

networks:
  default:
    ipam:
      config: [{subnet: 172.29.80.0/24, ip_range: 172.29.80.128/25, gateway: 172.29.80.1}]

volumes:
  redis:
