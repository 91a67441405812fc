# A PACS to try things with: docker compose -f compose.yml -f compose.orthanc.yml up --build --detach
services:
  listener:
    environment:
      CXR_PACS_PACS: ORTHANC@orthanc:4242

  orthanc:
    image: orthancteam/orthanc
    environment:
      ORTHANC_JSON: |
        {
          "DicomAet": "ORTHANC",
          "DicomModalities": {"cxr-pacs": ["${CXR_PACS_AE_TITLE:-CXR_PACS}", "listener", ${CXR_PACS_PORT:-11112}]},
          "LuaScripts": ["/scripts/forward.lua"],
          "AuthenticationEnabled": true,
          "RegisteredUsers": {"admin": "${ORTHANC_PASSWORD:?Set ORTHANC_PASSWORD in .env}"}
        }
    ports: ["127.0.0.1:4242:4242", "127.0.0.1:8042:8042"]
    volumes:
      - ./orthanc/forward.lua:/scripts/forward.lua:ro
      - orthanc:/var/lib/orthanc/db
    networks: [outside]
    restart: unless-stopped

volumes:
  orthanc:
