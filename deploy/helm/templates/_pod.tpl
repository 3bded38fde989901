{{/* A worker's pod. Takes chart (the root), role, command, port and values (the role's own). */}}
{{- define "nextclick.pod" -}}
{{- $all := .chart.Values }}
{{- $name := include "nextclick.name" .chart }}
{{- $secret := required "set secret to the name of a Secret: see docs/deployment.md" $all.secret }}
{{- $repository := required "set image.repository to where you pushed the images" $all.image.repository }}
{{- $resources := deepCopy .values.resources }}
{{- if .values.gpu }}
  {{- $resources = merge $resources (dict "limits" (dict "nvidia.com/gpu" 1)) }}
{{- end -}}
metadata:
  labels:
    {{- include "nextclick.labels" .chart | nindent 4 }}
    app.kubernetes.io/component: {{ .role }}
  annotations:
    checksum/settings: {{ include "nextclick.settings" .chart | sha256sum | quote }}
spec:
  serviceAccountName: {{ $name }}
  automountServiceAccountToken: false
  # Their variables would start with NEXTCLICK_, like settings.
  enableServiceLinks: false
  # A worker takes up to 25 s to drain, and 3 s to leave its group.
  terminationGracePeriodSeconds: 35
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    seccompProfile: {type: RuntimeDefault}
  imagePullSecrets: {{ toJson $all.image.pullSecrets }}
  nodeSelector: {{ toJson .values.nodeSelector }}
  tolerations: {{ toJson .values.tolerations }}
  affinity: {{ toJson .values.affinity }}
  topologySpreadConstraints:
    - topologyKey: kubernetes.io/hostname
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "nextclick.labels" .chart | nindent 10 }}
          app.kubernetes.io/component: {{ .role }}
  containers:
    - name: {{ .role }}
      image: "{{ $repository }}:{{ $all.image.tag | default .chart.Chart.AppVersion }}{{ if .values.gpu }}-cuda{{ end }}"
      args: [{{ .command }}, --port, {{ .port | quote }}]
      ports:
        - {name: http, containerPort: {{ .port }}}
      envFrom:
        - secretRef: {name: {{ $secret | quote }}}
      env:
        - name: NEXTCLICK_SETTINGS
          value: /etc/nextclick/settings.toml
        - name: NEXTCLICK_HTTP__ADVERTISED_HOST
          valueFrom:
            fieldRef: {fieldPath: status.podIP}
        {{- if .values.gpu }}
        - name: NEXTCLICK_DEVICE
          value: cuda
        {{- end }}
        # Named, so that a pod does not start without them.
        {{- range list "NEXTCLICK_HTTP__TOKEN" "NEXTCLICK_ERASURE_KEY" }}
        - name: {{ . }}
          valueFrom:
            secretKeyRef: {name: {{ $secret | quote }}, key: {{ . }}}
        {{- end }}
      # A worker listens before it loads its state, so a long recovery is live but not ready.
      startupProbe:
        httpGet: {path: /health/live, port: http}
        periodSeconds: 2
        timeoutSeconds: 5
        failureThreshold: 90
      livenessProbe:
        httpGet: {path: /health/live, port: http}
        timeoutSeconds: 10
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /health/ready, port: http}
        periodSeconds: 5
        timeoutSeconds: 5
      resources: {{ toJson $resources }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: settings, mountPath: /etc/nextclick, readOnly: true}
        - {name: tmp, mountPath: /tmp}
        {{- if $all.storeClaim }}
        - {name: store, mountPath: /var/lib/nextclick}
        {{- end }}
        {{- if $all.tlsSecret }}
        - {name: tls, mountPath: /etc/kafka-tls, readOnly: true}
        {{- end }}
  volumes:
    - name: settings
      configMap: {name: {{ $name }}}
    - name: tmp
      emptyDir: {}
    {{- with $all.storeClaim }}
    - name: store
      persistentVolumeClaim: {claimName: {{ quote . }}}
    {{- end }}
    {{- with $all.tlsSecret }}
    - name: tls
      secret: {secretName: {{ quote . }}}
    {{- end }}
{{- end }}
