# Keeps a copy of the ConfigMap dev/provider in every namespace labelled provider=shared.
# In an admin namespace, a sync needs no consent from either end.
apiVersion: trimtab.dev/v1alpha1
kind: ConfigMapSync
metadata:
  name: provider
  namespace: trimtab-system
spec:
  sourceNamespace: dev
  configMapName: provider
  namespaceSelector:
    matchLabels:
      provider: shared
