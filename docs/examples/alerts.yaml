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
      - alert: GpuCheckStale
        expr: time() - kernodeck_last_check_timestamp_seconds > 600
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has had no GPU check for 10 minutes"
