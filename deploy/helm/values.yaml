image:
  # Where you pushed the images that deploy/Dockerfile builds. Required.
  repository: ""
  # The chart's appVersion by default. A trainer with a GPU adds "-cuda" to it.
  tag: ""
  pullSecrets: []

# Becomes the workers' TOML file, so it takes any setting of docs/settings.md but secrets.
settings:
  # Required.
  broker: ""
  # An s3:// URL. Give this or storeClaim.
  store: ""
  partitions: 8
  log_format: json
  http:
    host: 0.0.0.0

# An existing ReadWriteMany claim to use as the store.
storeClaim: ""

# An existing Secret, whose keys become variables. Required. It must hold NEXTCLICK_HTTP__TOKEN and
# NEXTCLICK_ERASURE_KEY, and may hold others, such as NEXTCLICK_SECURITY__PASSWORD or AWS_*.
secret: ""

# An existing Secret with Kafka's certificate files, which then appear in /etc/kafka-tls.
tlsSecret: ""

serviceAccountAnnotations: {}

servers:
  # With autoscaling, the least number.
  replicas: 2
  # A server is one core's work. A CPU limit would only add latency.
  resources:
    requests: {cpu: 1, memory: 2Gi}
    limits: {memory: 4Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Needs KEDA, and a Prometheus that scrapes the servers. Goes up to settings.partitions.
  autoscaling:
    enabled: false
    prometheusUrl: ""
    lagPerServer: 2000
    cpuPercent: 70

trainer:
  # It trains the network of settings.model. Models without one, such as sr, need no trainer.
  enabled: true
  gpu: true
  resources:
    requests: {cpu: 1, memory: 4Gi}
    limits: {memory: 8Gi}
  nodeSelector: {}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  affinity: {}

monitoring:
  # A ServiceMonitor and a PrometheusRule, for the Prometheus Operator.
  enabled: false
  # Labels that your Prometheus selects those two by.
  labels: {}
  # A ConfigMap for Grafana's sidecar. It shows every release, so one release should bring it.
  dashboard: false
