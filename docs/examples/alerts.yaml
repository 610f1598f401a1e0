groups:
  - name: kernodeck
    rules:
      - alert: GpuNodeFault
        expr: kernodeck_check_info and on (instance) kernodeck_node_fault == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has a GPU fault: {{ $labels.code }}"
      - alert: GpuEnvironmentBroken
        expr: kernodeck_healthy == 0 and on (instance) kernodeck_node_fault == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "PyTorch cannot use the GPU on {{ $labels.instance }}"
      # The other alerts fall silent when their series are gone.
      - alert: GpuExporterDown
        expr: up{job="kernodeck"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "kernodeck on {{ $labels.instance }} does not answer"
      - alert: GpuExportersAbsent
        expr: absent(up{job="kernodeck"})
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Prometheus finds no kernodeck to scrape"
      - alert: GpuSensorsUnreadable
        expr: kernodeck_sensors_read == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Heat and memory errors on {{ $labels.instance }} are not being watched"
      - alert: GpuCheckStale
        expr: time() - kernodeck_last_check_timestamp_seconds > 600
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has had no GPU check for 10 minutes"
      - alert: GpuHardwareWarning
        expr: kernodeck_finding_info{severity="warning", code=~"gpu_throttled|pcie_degraded|nvlink_down|gpu_needs_reset|memory_failing"}
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "A GPU of {{ $labels.instance }} works, but reports {{ $labels.code }}"
      - alert: GpuTooHot
        expr: kernodeck_device_temperature_celsius > kernodeck_device_temperature_limit_celsius
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "GPU {{ $labels.index }} of {{ $labels.instance }} is at {{ $value }} C, above its own limit"
      - alert: GpuUncorrectedMemoryErrors
        expr: increase(kernodeck_device_errors_total{kind="ecc_uncorrected"}[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "GPU {{ $labels.index }} of {{ $labels.instance }} has new uncorrected memory errors"
