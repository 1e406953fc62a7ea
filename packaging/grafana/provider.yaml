apiVersion: 1
providers:
  - name: evenkeel
    options: {path: /etc/grafana/dashboards}
