{{- $all := .Files.Get "files/rules.yaml" | fromYaml }}
{{- $home := .Release.Namespace }}
{{- $into := "rbac.authorization.k8s.io/aggregate-to-" }}
{{- include "trimtab.grant" (dict "chart" $ "name" "leader-election" "namespace" $home "rules" $all.election) }}

{{- range $name := .Values.controllers }}
  {{- $rules := get $all.controllers $name }}
  {{- include "trimtab.grant" (dict "chart" $ "name" $name "rules" $rules.cluster) }}

  {{- if $rules.secrets }}
    {{- range $.Values.ociSecretNamespaces | default (list $home) }}
      {{- include "trimtab.grant" (dict "chart" $ "name" (print $name "-secrets") "namespace" . "rules" $rules.secrets) }}
    {{- end }}
  {{- end }}

  {{- if $rules.tenants }}
    {{- $labels := dict (print $into "admin") "true" (print $into "edit") "true" }}
    {{- include "trimtab.role" (dict "chart" $ "name" (print $name "-edit") "labels" $labels "rules" $rules.tenants) }}
  {{- end }}

  {{- if $rules.viewers }}
    {{- $labels := dict (print $into "view") "true" }}
    {{- include "trimtab.role" (dict "chart" $ "name" (print $name "-view") "labels" $labels "rules" $rules.viewers) }}
  {{- end }}
{{- end }}
