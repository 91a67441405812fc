# Prometheus alert rules for a scrape job named cxr-pacs. docs/monitoring.md describes the metrics.
groups:
  - name: cxr-pacs
    rules:
      - alert: CxrPacsUnreachable
        expr: up{job="cxr-pacs"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The web process does not answer, so nothing else about the service is known.

      - alert: CxrPacsNotReady
        expr: cxr_pacs_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Images are refused or work is not getting done. `cxr-pacs status` says why.

      - alert: CxrPacsDestinationDown
        expr: cxr_pacs_destination_up == 0 and cxr_pacs_deliveries_pending > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.destination }} is not taking results. They wait until it does."

      - alert: CxrPacsWorkParked
        expr: cxr_pacs_deliveries_parked > 0 or cxr_pacs_jobs{state="parked"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A report could not be built or was refused. Mend the cause, then run `cxr-pacs retry`.

      - alert: CxrPacsImagesFailing
        expr: >
          sum without (status) (increase(cxr_pacs_images_total{status="failed"}[1h])) > 3
          and
          sum without (status) (increase(cxr_pacs_images_total{status="failed"}[1h]))
          > 0.02 * sum without (status) (increase(cxr_pacs_images_total[1h]))
        labels: {severity: warning}
        annotations:
          summary: More than 2% of the last hour's images failed. The console's overview gives the reasons.

      - alert: CxrPacsSlow
        expr: histogram_quantile(0.95, rate(cxr_pacs_turnaround_seconds_bucket[30m])) > 60
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One report in twenty takes over a minute to reach its destination.

      - alert: CxrPacsNoStudies
        expr: increase(cxr_pacs_studies_total[12h]) == 0
        for: 12h
        labels: {severity: warning}
        annotations:
          summary: No study has arrived for a day. Check the forwarding rule in the PACS.

      - alert: CxrPacsDiskFilling
        expr: predict_linear(cxr_pacs_disk_free_bytes[6h], 86400) < cxr_pacs_disk_reserve_bytes
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: At this rate images will be refused within a day. Add space or lower retention_days.

      - alert: CxrPacsScannerDrifted
        expr: cxr_pacs_scanners_drifted > 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: A scanner's flag rate has moved away from its own past. See the console's overview.
