{{/* A Role if there is a .namespace, else a ClusterRole. Takes .name, .rules and optional .labels. */}}
{{- define "trimtab.role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not .namespace }}Cluster{{ end }}Role
metadata: {{- include "trimtab.metadata" . }}
rules: {{- toYaml .rules | nindent 0 }}
{{- end }}

{{/* That role, and its binding to the ServiceAccount in the namespace .home. */}}
{{- define "trimtab.grant" }}
{{- include "trimtab.role" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not .namespace }}Cluster{{ end }}RoleBinding
metadata: {{- include "trimtab.metadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ if not .namespace }}Cluster{{ end }}Role
  name: trimtab-{{ .name }}
subjects:
- kind: ServiceAccount
  name: trimtab
  namespace: {{ quote .home }}
{{- end }}

{{/* Takes .name, and optional .namespace and .labels. */}}
{{- define "trimtab.metadata" }}
  name: trimtab-{{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- merge (dict "app.kubernetes.io/name" "trimtab") (.labels | default dict) | toYaml | nindent 4 }}
{{- end }}
