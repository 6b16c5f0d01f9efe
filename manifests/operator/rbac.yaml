# Generated. To update: TRIMTAB_UPDATE_MANIFESTS=1 cargo test --test e2e manifests
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: trimtab
  name: trimtab-leader-election
  namespace: trimtab-system
rules:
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: trimtab
  name: trimtab-leader-election
  namespace: trimtab-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: trimtab-leader-election
subjects:
- kind: ServiceAccount
  name: trimtab
  namespace: trimtab-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: trimtab
  name: trimtab-configmap-sync
rules:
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: trimtab
  name: trimtab-configmap-sync
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: trimtab-configmap-sync
subjects:
- kind: ServiceAccount
  name: trimtab
  namespace: trimtab-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: trimtab
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
  name: trimtab-configmap-sync-edit
rules:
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: trimtab
    rbac.authorization.k8s.io/aggregate-to-view: "true"
  name: trimtab-configmap-sync-view
rules:
- apiGroups:
  - trimtab.dev
  resources:
  - configmapcopies
  - configmapsyncs
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: trimtab
  name: trimtab-node-config
rules:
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: trimtab
  name: trimtab-node-config
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: trimtab-node-config
subjects:
- kind: ServiceAccount
  name: trimtab
  namespace: trimtab-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: trimtab
    rbac.authorization.k8s.io/aggregate-to-view: "true"
  name: trimtab-node-config-view
rules:
- apiGroups:
  - factotum.io
  resources:
  - nodeconfigs
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: trimtab
  name: trimtab-namespace-config
rules:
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: trimtab
  name: trimtab-namespace-config
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: trimtab-namespace-config
subjects:
- kind: ServiceAccount
  name: trimtab
  namespace: trimtab-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: trimtab
    rbac.authorization.k8s.io/aggregate-to-view: "true"
  name: trimtab-namespace-config-view
rules:
- apiGroups:
  - factotum.io
  resources:
  - namespaceconfigs
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: trimtab
  name: trimtab-package
rules:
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: trimtab
  name: trimtab-package
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: trimtab-package
subjects:
- kind: ServiceAccount
  name: trimtab
  namespace: trimtab-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: trimtab
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
  name: trimtab-package-edit
rules:
- apiGroups:
  - uds.dev
  resources:
  - packages
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: trimtab
  name: trimtab-lb-registrar
rules:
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: trimtab
  name: trimtab-lb-registrar
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: trimtab-lb-registrar
subjects:
- kind: ServiceAccount
  name: trimtab
  namespace: trimtab-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: trimtab
  name: trimtab-lb-registrar-secrets
  namespace: trimtab-system
rules:
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: trimtab
  name: trimtab-lb-registrar-secrets
  namespace: trimtab-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: trimtab-lb-registrar-secrets
subjects:
- kind: ServiceAccount
  name: trimtab
  namespace: trimtab-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: trimtab
    rbac.authorization.k8s.io/aggregate-to-view: "true"
  name: trimtab-lb-registrar-view
rules:
- apiGroups:
  - nodes.peppy-ratio.dev
  resources:
  - lbregistrars
  verbs:
  - get
  - list
  - watch
