apiVersion: v1
kind: Service
metadata:
  name: trimtab-metrics
  namespace: {{ quote .Release.Namespace }}
  labels:
    app.kubernetes.io/name: trimtab
spec:
  selector:
    app.kubernetes.io/name: trimtab
  ports:
  - name: metrics
    port: 8080
    targetPort: metrics
