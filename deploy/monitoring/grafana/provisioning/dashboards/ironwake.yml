apiVersion: 1
providers:
  - name: ironwake
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards
