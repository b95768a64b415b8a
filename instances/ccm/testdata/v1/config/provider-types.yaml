ports: [http, "80", 25%, 0123, 1.5, true, 99999999999]
sizes: [2, 1.5, 4Gi, "500m", 1e3]
waits: [0, 90s, "1h"]
since: 2026-01-05T09:00:00Z
proxy: 192.0.2.1
retries: 3
