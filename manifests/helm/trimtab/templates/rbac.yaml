{{- $all := .Files.Get "files/rules.yaml" | fromYaml }}
{{- $home := .Release.Namespace }}
{{- include "trimtab.grant" (dict "name" "leader-election" "namespace" $home "home" $home "rules" $all.election) }}

{{- range $name := .Values.controllers }}
  {{- $rules := get $all.controllers $name }}
  {{- include "trimtab.grant" (dict "name" $name "home" $home "rules" $rules.cluster) }}

  {{- if $rules.secrets }}
    {{- range $.Values.ociSecretNamespaces | default (list $home) }}
      {{- include "trimtab.grant" (dict "name" (print $name "-secrets") "namespace" . "home" $home "rules" $rules.secrets) }}
    {{- end }}
  {{- end }}

  {{- if $rules.tenants }}
    {{- $into := "rbac.authorization.k8s.io/aggregate-to-" }}
    {{- $labels := dict (print $into "admin") "true" (print $into "edit") "true" }}
    {{- include "trimtab.role" (dict "name" (print $name "-edit") "labels" $labels "rules" $rules.tenants) }}
  {{- end }}
{{- end }}
