{{- if .Values.trainer.enabled }}
{{- $name := print (include "nextclick.name" .) "-trainer" }}
{{- $labels := print (include "nextclick.labels" .) "\napp.kubernetes.io/component: trainer" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: 1
  # A rolling update would wait for a second GPU.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    {{- include "nextclick.pod" (dict "chart" . "role" "trainer" "command" "train" "port" 6067 "values" .Values.trainer) | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: http, port: 6067, targetPort: http}
{{- end }}
