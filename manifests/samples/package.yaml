# Closes the namespace "store", which must exist, to all traffic but DNS, the mesh's own and what is listed here.
# With Istio installed it also routes buy.uds.dev to the Service "web" and restarts the namespace's pods with sidecars.
apiVersion: uds.dev/v1alpha1
kind: Package
metadata:
  name: shop
  namespace: store
spec:
  network:
    serviceMesh:
      mode: sidecar
    expose:
      - host: buy
        service: web
        port: 80
        selector:
          app: web
        targetPort: 8080
    allow:
      - description: database
        direction: Egress
        selector:
          app: web
        remoteNamespace: data
        remoteSelector:
          app: postgres
        port: 5432
      - description: api server
        direction: Egress
        selector:
          app: worker
        remoteGenerated: KubeAPI # Follows the API server's addresses as they change.
