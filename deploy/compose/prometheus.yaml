global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

# The rules expect the labels job="nextclick" and role="server" or "trainer".
scrape_configs:
  - job_name: nextclick
    dns_sd_configs:
      - {names: [server, more-servers], type: A, port: 6066, refresh_interval: 5s}
      - {names: [trainer], type: A, port: 6067, refresh_interval: 5s}
    relabel_configs:
      - {target_label: role, replacement: server}
      - {target_label: role, source_labels: [__meta_dns_name], regex: (trainer)}
