# Two servers, PostgreSQL and nginx. docs/deployment.md has the steps.
name: keyatlas

x-server: &server
  build: ../../..
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  environment:
    KEYATLAS_DATABASE_URL: postgresql://keyatlas@database/keyatlas
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    FORWARDED_ALLOW_IPS: 172.28.0.10
  depends_on:
    database: {condition: service_healthy}

services:
  server-1:
    <<: *server
    volumes: ["server-1:/var/lib/keyatlas"]
    networks:
      default: {ipv4_address: 172.28.0.11}

  server-2:
    <<: *server
    volumes: ["server-2:/var/lib/keyatlas"]
    networks:
      default: {ipv4_address: 172.28.0.12}

  database:
    image: postgres:18
    restart: unless-stopped
    shm_size: 256m
    environment:
      POSTGRES_USER: keyatlas
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
      POSTGRES_INITDB_ARGS: --encoding UTF8 --locale C.UTF-8
    volumes: ["database:/var/lib/postgresql"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, keyatlas]
      interval: 2s
      retries: 30

  proxy:
    image: nginx:stable
    restart: unless-stopped
    ports: ["443:443"]
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
      - ${TLS_DIRECTORY:?Set TLS_DIRECTORY to the directory of chain.pem and key.pem}:/etc/ssl/keyatlas:ro
    networks:
      default: {ipv4_address: 172.28.0.10}

networks:
  default:
    ipam:
      config:
        - {subnet: 172.28.0.0/24, ip_range: 172.28.0.128/25}

volumes:
  server-1:
  server-2:
  database:
