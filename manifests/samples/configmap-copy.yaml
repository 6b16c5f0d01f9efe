# Keeps a copy of every ConfigMap of dev in qat.
apiVersion: trimtab.dev/v1alpha1
kind: ConfigMapCopy
metadata:
  name: dev-to-qat
spec:
  sourceNamespace: dev
  targetNamespace: qat
