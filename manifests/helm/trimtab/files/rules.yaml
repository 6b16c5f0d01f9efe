# Generated. To update: TRIMTAB_UPDATE_MANIFESTS=1 cargo test --test e2e manifests
controllers:
  configmap-sync:
    cluster:
    - apiGroups:
      - ""
      resources:
      - configmaps
      verbs:
      - get
      - list
      - watch
      - create
      - update
      - delete
    - apiGroups:
      - ""
      resources:
      - namespaces
      verbs:
      - get
      - list
      - watch
    - apiGroups:
      - events.k8s.io
      resources:
      - events
      verbs:
      - create
      - patch
    - apiGroups:
      - trimtab.dev
      resources:
      - configmapcopies
      - configmapsyncs
      verbs:
      - get
      - list
      - watch
      - patch
    - apiGroups:
      - trimtab.dev
      resources:
      - configmapcopies/status
      - configmapsyncs/status
      verbs:
      - patch
    tenants:
    - apiGroups:
      - trimtab.dev
      resources:
      - configmapsyncs
      verbs:
      - get
      - list
      - watch
      - create
      - update
      - patch
      - delete
      - deletecollection
    viewers:
    - apiGroups:
      - trimtab.dev
      resources:
      - configmapcopies
      - configmapsyncs
      verbs:
      - get
      - list
      - watch
  lb-registrar:
    cluster:
    - apiGroups:
      - ""
      resources:
      - nodes
      - services
      verbs:
      - list
      - watch
    - apiGroups:
      - ""
      resources:
      - pods
      verbs:
      - list
    - apiGroups:
      - discovery.k8s.io
      resources:
      - endpointslices
      verbs:
      - list
      - watch
    - apiGroups:
      - events.k8s.io
      resources:
      - events
      verbs:
      - create
      - patch
    - apiGroups:
      - nodes.peppy-ratio.dev
      resources:
      - lbregistrars
      verbs:
      - get
      - list
      - watch
    - apiGroups:
      - nodes.peppy-ratio.dev
      resources:
      - lbregistrars/status
      verbs:
      - patch
    secrets:
    - apiGroups:
      - ""
      resources:
      - secrets
      verbs:
      - get
    viewers:
    - apiGroups:
      - nodes.peppy-ratio.dev
      resources:
      - lbregistrars
      verbs:
      - get
      - list
      - watch
  namespace-config:
    cluster:
    - apiGroups:
      - ""
      resources:
      - namespaces
      verbs:
      - get
      - list
      - watch
      - patch
    - apiGroups:
      - events.k8s.io
      resources:
      - events
      verbs:
      - create
      - patch
    - apiGroups:
      - factotum.io
      resources:
      - namespaceconfigs
      verbs:
      - get
      - list
      - watch
      - patch
    - apiGroups:
      - factotum.io
      resources:
      - namespaceconfigs/status
      verbs:
      - patch
    viewers:
    - apiGroups:
      - factotum.io
      resources:
      - namespaceconfigs
      verbs:
      - get
      - list
      - watch
  node-config:
    cluster:
    - apiGroups:
      - ""
      resources:
      - nodes
      verbs:
      - get
      - list
      - watch
      - patch
    - apiGroups:
      - events.k8s.io
      resources:
      - events
      verbs:
      - create
      - patch
    - apiGroups:
      - factotum.io
      resources:
      - nodeconfigs
      verbs:
      - get
      - list
      - watch
      - patch
    - apiGroups:
      - factotum.io
      resources:
      - nodeconfigs/status
      verbs:
      - patch
    viewers:
    - apiGroups:
      - factotum.io
      resources:
      - nodeconfigs
      verbs:
      - get
      - list
      - watch
  package:
    cluster:
    - apiGroups:
      - ""
      resources:
      - namespaces
      verbs:
      - get
      - list
      - watch
      - patch
    - apiGroups:
      - ""
      resources:
      - nodes
      verbs:
      - list
      - watch
    - apiGroups:
      - ""
      resources:
      - pods
      verbs:
      - list
    - apiGroups:
      - ""
      resources:
      - pods/eviction
      verbs:
      - create
    - apiGroups:
      - ""
      resourceNames:
      - kubernetes
      resources:
      - services
      verbs:
      - list
      - watch
    - apiGroups:
      - discovery.k8s.io
      resources:
      - endpointslices
      verbs:
      - list
      - watch
    - apiGroups:
      - events.k8s.io
      resources:
      - events
      verbs:
      - list
      - create
      - patch
    - apiGroups:
      - monitoring.coreos.com
      resources:
      - podmonitors
      - servicemonitors
      verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
    - apiGroups:
      - networking.istio.io
      resources:
      - virtualservices
      verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
    - apiGroups:
      - networking.k8s.io
      resources:
      - networkpolicies
      verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
    - apiGroups:
      - security.istio.io
      resources:
      - authorizationpolicies
      verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
    - apiGroups:
      - uds.dev
      resources:
      - packages
      verbs:
      - get
      - list
      - watch
      - patch
    - apiGroups:
      - uds.dev
      resources:
      - packages/status
      verbs:
      - patch
    tenants:
    - apiGroups:
      - uds.dev
      resources:
      - packages
      verbs:
      - get
      - list
      - watch
  secret-sync:
    cluster:
    - apiGroups:
      - ""
      resources:
      - namespaces
      verbs:
      - get
      - list
      - watch
    - apiGroups:
      - ""
      resources:
      - secrets
      verbs:
      - get
      - list
      - watch
      - create
      - update
      - delete
    - apiGroups:
      - events.k8s.io
      resources:
      - events
      verbs:
      - create
      - patch
    - apiGroups:
      - trimtab.dev
      resources:
      - secretcopies
      - secretsyncs
      verbs:
      - get
      - list
      - watch
      - patch
    - apiGroups:
      - trimtab.dev
      resources:
      - secretcopies/status
      - secretsyncs/status
      verbs:
      - patch
    tenants:
    - apiGroups:
      - trimtab.dev
      resources:
      - secretsyncs
      verbs:
      - get
      - list
      - watch
      - create
      - update
      - patch
      - delete
      - deletecollection
    viewers:
    - apiGroups:
      - trimtab.dev
      resources:
      - secretcopies
      - secretsyncs
      verbs:
      - get
      - list
      - watch
defaults:
- configmap-sync
- node-config
- namespace-config
- package
- lb-registrar
election:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - trimtab
  resources:
  - leases
  verbs:
  - get
  - update
