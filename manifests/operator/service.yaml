apiVersion: v1
kind: Service
metadata:
  name: trimtab-metrics
  namespace: trimtab-system
  labels:
    app.kubernetes.io/name: trimtab
spec:
  selector:
    app.kubernetes.io/name: trimtab
  ports:
  - name: metrics
    port: 8080
    targetPort: metrics
