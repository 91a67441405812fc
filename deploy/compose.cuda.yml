# Workers on an NVIDIA GPU: docker compose -f compose.yml -f compose.cuda.yml up --build --detach
services:
  worker:
    build:
      args: {EXTRAS: torch}
    environment:
      CXR_PACS_DEVICE: cuda
      # One process holds the model, and feeds it from a thread for each core.
      CXR_PACS_WORKERS: "1"
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}
