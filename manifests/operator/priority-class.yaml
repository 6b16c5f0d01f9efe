apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: trimtab
  labels:
    app.kubernetes.io/name: trimtab
value: 1000000
description: Puts the Trimtab operator above ordinary workloads, and below the cluster's own components.
