apiVersion: 1
providers:
  - name: nextclick
    type: file
    options: {path: /etc/grafana/dashboards}
