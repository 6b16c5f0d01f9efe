# Keeps a label and an annotation on every Namespace labelled example.com/team=data, and changes no other Namespace.
# The label makes the server warn about pods that are not restricted; it refuses none.
apiVersion: factotum.io/v1alpha1
kind: NamespaceConfig
metadata:
  name: data-team
spec:
  selector:
    matchLabels:
      example.com/team: data
  labels:
    pod-security.kubernetes.io/warn: restricted
  annotations:
    example.com/contact: data@example.com
