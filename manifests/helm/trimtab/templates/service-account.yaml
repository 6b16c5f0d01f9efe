apiVersion: v1
kind: ServiceAccount
metadata:
  name: trimtab
  namespace: {{ quote .Release.Namespace }}
  labels:
    app.kubernetes.io/name: trimtab
