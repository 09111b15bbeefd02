# Trains the demo into a volume, then serves it at http://127.0.0.1:8000.
services:
  train:
    build: { context: ., target: train }
    command: ["demo", "--train-only", "--store", "/store"]
    volumes: ["store:/store"]

  serve:
    build: { context: ., target: serve }
    depends_on:
      train: { condition: service_completed_successfully }
    ports: ["127.0.0.1:8000:8000"]
    environment:
      # Safe only because the port is on the host's loopback. Anywhere else, set CASEWISE_API_KEYS instead.
      CASEWISE_ALLOW_UNAUTHENTICATED: "true"
    volumes: ["store:/store:ro"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s

volumes:
  store:
