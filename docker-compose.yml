# One server on SQLite:            docker compose up
# Two replicas on PostgreSQL:      docker compose up nginx
# The second refuses to start without POSTGRES_PASSWORD and LOANDESK_ADMIN_KEY in .env.

x-loandesk: &loandesk
  build: .
  env_file:
    - path: .env
      required: false
  restart: unless-stopped
  # Longer than the server takes to drain.
  stop_grace_period: 30s

x-replica: &replica
  <<: *loandesk
  profiles: [replicas]
  environment:
    LOANDESK_DATABASE_URL: postgresql://loandesk@postgresql/loandesk
    PGPASSWORD: ${POSTGRES_PASSWORD:-}
  depends_on:
    postgresql:
      condition: service_healthy

services:
  loandesk:
    <<: *loandesk
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]

  postgresql:
    image: postgres:18
    profiles: [replicas]
    restart: unless-stopped
    environment:
      POSTGRES_USER: loandesk
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    volumes: ["postgresql:/var/lib/postgresql"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=loandesk]
      interval: 2s
      retries: 30

  replica-1: *replica
  replica-2: *replica

  nginx:
    image: nginx:mainline
    profiles: [replicas]
    restart: unless-stopped
    ports: ["127.0.0.1:8080:8000"]
    volumes: ["./deploy/nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
    depends_on:
      replica-1:
        condition: service_healthy
        restart: true
      replica-2:
        condition: service_healthy
        restart: true

volumes:
  data:
  postgresql:
