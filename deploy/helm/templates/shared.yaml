apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "nextclick.name" . }}
  labels: {{- include "nextclick.labels" . | nindent 4 }}
data:
  settings.toml: |
    {{- include "nextclick.settings" . | nindent 4 }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "nextclick.name" . }}
  labels: {{- include "nextclick.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccountAnnotations }}
