# Keeps the backend set "web" equal to the Nodes that run the pods of the NodePort Service store/web.
# The API key comes from the Secret oci-api-key in the operator's namespace, whose keys are user, tenancy,
# fingerprint, region and privateKey. Backends that the set has now are replaced.
apiVersion: nodes.peppy-ratio.dev/v1alpha1
kind: LBRegistrar
metadata:
  name: web
spec:
  loadBalancerId: ocid1.loadbalancer.oc1.phx.example # Or a network load balancer's OCID.
  backendSetName: web
  service:
    name: web
    namespace: store
    port: http
    filterByEndpoints: true # Without this, every Node is a backend.
