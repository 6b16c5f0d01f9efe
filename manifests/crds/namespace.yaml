# Generated. To update: TRIMTAB_UPDATE_MANIFESTS=1 cargo test --test e2e manifests
apiVersion: v1
kind: Namespace
metadata:
  name: trimtab-system
