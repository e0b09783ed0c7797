# Scrapes every address behind the names "capture" and "apply", so that each replica is a target of its own.
global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: ironwake-capture
    dns_sd_configs:
      - {names: [capture], type: A, port: 9464, refresh_interval: 5s}
  - job_name: ironwake-apply
    dns_sd_configs:
      - {names: [apply], type: A, port: 9464, refresh_interval: 5s}
