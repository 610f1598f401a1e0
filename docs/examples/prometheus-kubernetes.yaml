# For the DaemonSet. Its pods are scraped while they are not ready too, which is when it matters.
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: kernodeck
    scrape_interval: 30s
    kubernetes_sd_configs:
      - role: pod
        selectors:
          - { role: pod, label: app=kernodeck }
    relabel_configs:
      - { source_labels: [__meta_kubernetes_pod_container_port_name], regex: metrics, action: keep }
      - { source_labels: [__meta_kubernetes_pod_node_name], target_label: instance }
