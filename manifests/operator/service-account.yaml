apiVersion: v1
kind: ServiceAccount
metadata:
  name: trimtab
  namespace: trimtab-system
  labels:
    app.kubernetes.io/name: trimtab
