# For the systemd unit, once its ADDRESS is one that Prometheus can reach.
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: kernodeck
    scrape_interval: 30s
    static_configs:
      - targets: ["gpu01:9719", "gpu02:9719"]
