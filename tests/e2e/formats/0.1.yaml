# Objects as release 0.1 left them, less the fields that the server sets, and with the Lease released. Never edit this
# file: a release that changes a format adds its own. Each name that a user chose contains "zoo".
apiVersion: v1
kind: Namespace
metadata:
  labels:
    kubernetes.io/metadata.name: zoo-dev
  name: zoo-dev
---
apiVersion: v1
kind: Namespace
metadata:
  annotations:
    trimtab.dev/accept-from: zoo-store
  labels:
    kubernetes.io/metadata.name: zoo-qat
  name: zoo-qat
---
apiVersion: v1
kind: Namespace
metadata:
  annotations:
    contact: data
    trimtab.dev/managed: '{"version":1,"labels":{"team":{"by":"zoo-team","wrote":"3a6eb0790f39ac87","was":"web"}},"annotations":{"contact":{"by":"zoo-team","wrote":"3a6eb0790f39ac87"}}}'
    trimtab.dev/mesh: '{"version":1,"mode":"ambient","earlier":{"istio-injection":"disabled"}}'
    uds.dev/original-istio-state: none
    uds.dev/pkg-zoo-shop: 'true'
  labels:
    istio.io/dataplane-mode: ambient
    kubernetes.io/metadata.name: zoo-store
    team: data
  name: zoo-store
---
apiVersion: v1
kind: Node
metadata:
  annotations:
    contact: data
    trimtab.dev/managed: '{"version":1,"labels":{"legacy":{"by":"zoo-batch","wrote":"absent","was":"yes"},"team":{"by":"zoo-batch","with":["zoo-reporting"],"wrote":"3a6eb0790f39ac87","was":"web"},"tier":{"by":"zoo-batch","wrote":"6c1ff09db3a73dc4"}},"annotations":{"contact":{"by":"zoo-batch","wrote":"3a6eb0790f39ac87","was":"web"}},"taints":{"dedicated:NoSchedule":{"by":"zoo-batch","wrote":"4bb24efc9641afc5","was":"web"},"spot:PreferNoSchedule":{"by":"zoo-batch","wrote":"e3b0c44298fc1c14"}}}'
  labels:
    pool: batch
    team: data
    tier: low
  name: zoo-node
spec:
  taints:
  - effect: NoSchedule
    key: dedicated
    value: batch
  - effect: NoSchedule
    key: node.kubernetes.io/not-ready
  - effect: PreferNoSchedule
    key: spot
status:
  addresses:
  - address: 10.0.0.1
    type: InternalIP
  conditions:
  - status: 'True'
    type: Ready
---
apiVersion: v1
data:
  colour: green
kind: ConfigMap
metadata:
  annotations:
    note: shared
    trimtab.dev/share-with: zoo-store
  labels:
    app: web
  name: zoo-settings
  namespace: zoo-dev
---
apiVersion: v1
data:
  colour: green
kind: ConfigMap
metadata:
  annotations:
    note: shared
    trimtab.dev/copied-keys: '{"labels":["app"],"annotations":["note"]}'
    trimtab.dev/owner: ConfigMapSync/zoo-store/zoo-push
    trimtab.dev/source: zoo-dev/zoo-settings
    trimtab.dev/target: zoo-qat/zoo-pushed
  labels:
    app: web
    trimtab.dev/copy: 'true'
  name: zoo-pushed
  namespace: zoo-qat
---
apiVersion: v1
data:
  colour: green
kind: ConfigMap
metadata:
  annotations:
    note: shared
    trimtab.dev/copied-keys: '{"labels":["app"],"annotations":["note"]}'
    trimtab.dev/owner: ConfigMapCopy/zoo-all
    trimtab.dev/source: zoo-dev/zoo-settings
    trimtab.dev/target: zoo-qat/zoo-settings
    trimtab.dev/trusted: 'true'
  labels:
    app: web
    trimtab.dev/copy: 'true'
  name: zoo-settings
  namespace: zoo-qat
---
apiVersion: v1
data:
  colour: green
kind: ConfigMap
metadata:
  annotations:
    note: shared
    trimtab.dev/copied-keys: '{"labels":["app"],"annotations":["note"]}'
    trimtab.dev/owner: ConfigMapSync/zoo-store/zoo-pull
    trimtab.dev/source: zoo-dev/zoo-settings
    trimtab.dev/target: zoo-store/zoo-kept
  labels:
    app: web
    trimtab.dev/copy: 'true'
  name: zoo-kept
  namespace: zoo-store
---
apiVersion: trimtab.dev/v1alpha1
kind: ConfigMapCopy
metadata:
  finalizers:
  - trimtab.dev/configmap-sync
  name: zoo-all
spec:
  deletionPolicy: Delete
  sourceNamespace: zoo-dev
  targetNamespace: zoo-qat
status:
  conditions:
  - lastTransitionTime: '2026-12-25T15:41:15Z'
    message: every target holds an exact copy
    observedGeneration: 1
    reason: InSync
    status: 'True'
    type: Ready
  conflicted: 0
  failed: 0
  inSync: 1
  lastSyncTime: '2026-12-25T15:41:15Z'
  observedGeneration: 1
  sources: 1
  targets: 1
---
apiVersion: trimtab.dev/v1alpha1
kind: ConfigMapSync
metadata:
  finalizers:
  - trimtab.dev/configmap-sync
  name: zoo-pull
  namespace: zoo-store
spec:
  configMapName: zoo-settings
  deletionPolicy: Retain
  destinationName: zoo-kept
  destinationNamespace: zoo-store
  sourceNamespace: zoo-dev
status:
  conditions:
  - lastTransitionTime: '2026-12-25T15:41:15Z'
    message: every target holds an exact copy
    observedGeneration: 1
    reason: InSync
    status: 'True'
    type: Ready
  conflicted: 0
  failed: 0
  inSync: 1
  lastSyncTime: '2026-12-25T15:41:15Z'
  observedGeneration: 1
  sources: 1
  targets: 1
---
apiVersion: trimtab.dev/v1alpha1
kind: ConfigMapSync
metadata:
  finalizers:
  - trimtab.dev/configmap-sync
  name: zoo-push
  namespace: zoo-store
spec:
  configMapName: zoo-settings
  deletionPolicy: Delete
  destinationName: zoo-pushed
  destinationNamespace: zoo-qat
  sourceNamespace: zoo-dev
status:
  conditions:
  - lastTransitionTime: '2026-12-25T15:41:14Z'
    message: every target holds an exact copy
    observedGeneration: 1
    reason: InSync
    status: 'True'
    type: Ready
  conflicted: 0
  failed: 0
  inSync: 1
  lastSyncTime: '2026-12-25T15:41:14Z'
  observedGeneration: 1
  sources: 1
  targets: 1
---
apiVersion: factotum.io/v1alpha1
kind: NodeConfig
metadata:
  finalizers:
  - factotum.io/factotum
  name: zoo-batch
spec:
  annotations:
    contact: data
  labels:
    team: data
    tier: low
  removeLabels:
  - legacy
  selector:
    nodeSelector:
      pool: ^batch$
  taints:
  - effect: NoSchedule
    key: dedicated
    value: batch
  - effect: PreferNoSchedule
    key: spot
status:
  appliedAnnotations:
    contact: data
  appliedLabels:
    team: data
    tier: low
  appliedSelector:
    nodeSelector:
      pool: ^batch$
  appliedTaints:
  - effect: NoSchedule
    key: dedicated
    value: batch
  - effect: PreferNoSchedule
    key: spot
  conditions:
  - lastTransitionTime: '2026-12-25T15:41:15Z'
    message: 1 of 1 Nodes are in sync
    observedGeneration: 1
    reason: NodeConfigReady
    status: 'True'
    type: Applied
  - lastTransitionTime: '2026-12-25T15:41:15Z'
    message: 1 of 1 Nodes are in sync
    observedGeneration: 1
    reason: InSync
    status: 'True'
    type: Ready
  conflicted: 0
  failed: 0
  inSync: 1
  matched: 1
  observedGeneration: 1
---
apiVersion: factotum.io/v1alpha1
kind: NodeConfig
metadata:
  finalizers:
  - factotum.io/factotum
  name: zoo-reporting
spec:
  labels:
    team: data
status:
  appliedLabels:
    team: data
  appliedSelector: {}
  conditions:
  - lastTransitionTime: '2026-12-25T15:41:15Z'
    message: 1 of 1 Nodes are in sync
    observedGeneration: 1
    reason: NodeConfigReady
    status: 'True'
    type: Applied
  - lastTransitionTime: '2026-12-25T15:41:15Z'
    message: 1 of 1 Nodes are in sync
    observedGeneration: 1
    reason: InSync
    status: 'True'
    type: Ready
  conflicted: 0
  failed: 0
  inSync: 1
  matched: 1
  observedGeneration: 1
---
apiVersion: factotum.io/v1alpha1
kind: NamespaceConfig
metadata:
  finalizers:
  - factotum.io/factotum
  name: zoo-team
spec:
  annotations:
    contact: data
  labels:
    team: data
  selector:
    matchLabels:
      kubernetes.io/metadata.name: zoo-store
status:
  appliedAnnotations:
    contact: data
  appliedLabels:
    team: data
  conditions:
  - lastTransitionTime: '2026-12-25T15:41:15Z'
    message: 1 of 1 Namespaces are in sync
    observedGeneration: 1
    reason: NamespaceConfigReady
    status: 'True'
    type: Applied
  - lastTransitionTime: '2026-12-25T15:41:15Z'
    message: 1 of 1 Namespaces are in sync
    observedGeneration: 1
    reason: InSync
    status: 'True'
    type: Ready
  conflicted: 0
  failed: 0
  inSync: 1
  matched: 1
  observedGeneration: 1
---
apiVersion: uds.dev/v1alpha1
kind: Package
metadata:
  finalizers:
  - trimtab.dev/package
  name: zoo-shop
  namespace: zoo-store
  uid: 05b7c075-0f9e-42e1-a52e-883d438e4ef7
spec:
  network:
    allow:
    - description: peers
      direction: Egress
      labels:
        audit: 'yes'
      port: 5432
      remoteGenerated: IntraNamespace
    - description: peers
      direction: Egress
      port: 6379
      remoteNamespace: zoo-dev
    expose:
    - host: buy
      port: 80
      selector:
        app: web
      service: web
      targetPort: 8080
    serviceMesh:
      mode: ambient
status:
  authorizationPolicyCount: 1
  conditions:
  - lastTransitionTime: '2026-12-25T15:41:15Z'
    message: every object is as declared
    observedGeneration: 1
    reason: ReconciliationComplete
    status: 'True'
    type: Ready
  - lastTransitionTime: '2026-12-25T15:41:15Z'
    message: nothing is ignored or withheld
    observedGeneration: 1
    reason: FullyApplied
    status: 'True'
    type: FullyApplied
  endpoints:
  - buy.uds.dev
  meshMode: ambient
  networkPolicyCount: 6
  observedGeneration: 1
  phase: Ready
  retryAttempt: 0
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  annotations:
    uds/description: DNS lookup via CoreDNS
  labels:
    uds/generation: '1'
    uds/package: zoo-shop
  name: allow-zoo-shop-egress-dns-lookup-via-coredns
  namespace: zoo-store
  ownerReferences:
  - apiVersion: uds.dev/v1alpha1
    kind: Package
    name: zoo-shop
    uid: 05b7c075-0f9e-42e1-a52e-883d438e4ef7
spec:
  egress:
  - ports:
    - port: 53
      protocol: UDP
    to:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: kube-system
      podSelector:
        matchLabels:
          k8s-app: kube-dns
  podSelector: {}
  policyTypes:
  - Egress
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  annotations:
    trimtab.dev/labels: audit
    uds/description: peers
  labels:
    audit: 'yes'
    uds/generated: IntraNamespace
    uds/generation: '1'
    uds/package: zoo-shop
  name: allow-zoo-shop-egress-peers
  namespace: zoo-store
  ownerReferences:
  - apiVersion: uds.dev/v1alpha1
    kind: Package
    name: zoo-shop
    uid: 05b7c075-0f9e-42e1-a52e-883d438e4ef7
spec:
  egress:
  - ports:
    - port: 5432
      protocol: TCP
    - port: 15008
      protocol: TCP
    to:
    - podSelector: {}
  podSelector: {}
  policyTypes:
  - Egress
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  annotations:
    uds/description: peers
  labels:
    uds/generation: '1'
    uds/package: zoo-shop
  name: allow-zoo-shop-egress-peers-6d434a71
  namespace: zoo-store
  ownerReferences:
  - apiVersion: uds.dev/v1alpha1
    kind: Package
    name: zoo-shop
    uid: 05b7c075-0f9e-42e1-a52e-883d438e4ef7
spec:
  egress:
  - ports:
    - port: 6379
      protocol: TCP
    - port: 15008
      protocol: TCP
    to:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: zoo-dev
  podSelector: {}
  policyTypes:
  - Egress
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  annotations:
    uds/description: 8080-web Istio tenant gateway
  labels:
    uds/generation: '1'
    uds/package: zoo-shop
  name: allow-zoo-shop-ingress-8080-web-istio-tenant-gateway
  namespace: zoo-store
  ownerReferences:
  - apiVersion: uds.dev/v1alpha1
    kind: Package
    name: zoo-shop
    uid: 05b7c075-0f9e-42e1-a52e-883d438e4ef7
spec:
  ingress:
  - from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: istio-tenant-gateway
      podSelector:
        matchLabels:
          app: tenant-ingressgateway
    ports:
    - port: 8080
      protocol: TCP
    - port: 15008
      protocol: TCP
  podSelector:
    matchLabels:
      app: web
  policyTypes:
  - Ingress
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  annotations:
    uds/description: Ambient Healthprobes
  labels:
    uds/generation: '1'
    uds/package: zoo-shop
  name: allow-zoo-shop-ingress-ambient-healthprobes
  namespace: zoo-store
  ownerReferences:
  - apiVersion: uds.dev/v1alpha1
    kind: Package
    name: zoo-shop
    uid: 05b7c075-0f9e-42e1-a52e-883d438e4ef7
spec:
  ingress:
  - from:
    - ipBlock:
        cidr: 169.254.7.127/32
  podSelector: {}
  policyTypes:
  - Ingress
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  labels:
    uds/generation: '1'
    uds/package: zoo-shop
  name: deny-zoo-shop-default
  namespace: zoo-store
  ownerReferences:
  - apiVersion: uds.dev/v1alpha1
    kind: Package
    name: zoo-shop
    uid: 05b7c075-0f9e-42e1-a52e-883d438e4ef7
spec:
  podSelector: {}
  policyTypes:
  - Ingress
  - Egress
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  annotations:
    uds/description: 8080-web Istio tenant gateway
  labels:
    uds/for: network
    uds/generation: '1'
    uds/package: zoo-shop
  name: protect-zoo-shop-ingress-8080-web-istio-tenant-gateway
  namespace: zoo-store
  ownerReferences:
  - apiVersion: uds.dev/v1alpha1
    kind: Package
    name: zoo-shop
    uid: 05b7c075-0f9e-42e1-a52e-883d438e4ef7
spec:
  action: ALLOW
  rules:
  - from:
    - source:
        principals:
        - cluster.local/ns/istio-tenant-gateway/sa/tenant-ingressgateway
    to:
    - operation:
        ports:
        - '8080'
  selector:
    matchLabels:
      app: web
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  labels:
    uds/generation: '1'
    uds/package: zoo-shop
  name: zoo-shop-tenant-buy-80-web
  namespace: zoo-store
  ownerReferences:
  - apiVersion: uds.dev/v1alpha1
    kind: Package
    name: zoo-shop
    uid: 05b7c075-0f9e-42e1-a52e-883d438e4ef7
spec:
  gateways:
  - istio-tenant-gateway/tenant-gateway
  hosts:
  - buy.uds.dev
  http:
  - route:
    - destination:
        host: web.zoo-store.svc.cluster.local
        port:
          number: 80
---
apiVersion: nodes.peppy-ratio.dev/v1alpha1
kind: LBRegistrar
metadata:
  name: zoo-web
spec:
  backendSetName: zoo-web
  loadBalancerId: ocid1.loadbalancer.oc1.phx.standin1
  nodePort: 30080
  weight: 1
status:
  backendSets:
  - backends: 1
    message: OCI holds the wanted backends
    name: zoo-web
    reason: InSync
  conditions:
  - lastTransitionTime: '2026-12-25T15:41:16Z'
    message: every set holds the wanted backends
    observedGeneration: 1
    reason: InSync
    status: 'True'
    type: Ready
  observedGeneration: 1
  phase: READY
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: trimtab
  namespace: trimtab-system
spec:
  acquireTime: '2026-12-25T15:41:14.913488Z'
  holderIdentity: ''
  leaseDurationSeconds: 1
  leaseTransitions: 0
  renewTime: '2026-12-25T15:41:48.932402Z'
