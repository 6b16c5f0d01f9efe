# Generated. To update: TRIMTAB_UPDATE_MANIFESTS=1 cargo test --test e2e manifests
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: lbregistrars.nodes.peppy-ratio.dev
spec:
  group: nodes.peppy-ratio.dev
  names:
    categories:
    - trimtab
    kind: LBRegistrar
    plural: lbregistrars
    singular: lbregistrar
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Keeps the backends of an Oracle Cloud load balancer equal to the cluster's
          Nodes.
        properties:
          spec:
            description: |-
              The backend sets to manage, and the port that their backends get. Only the first of these fields that is set is
              used: services, service, port, nodePort.
            properties:
              apiKey:
                description: "The API key that signs requests to OCI. Default: the key in the Secret oci-api-key in the operator's namespace."
                nullable: true
                properties:
                  fingerprint:
                    description: The key's fingerprint.
                    minLength: 1
                    type: string
                  privateKey:
                    description: "The Secret that holds the private key: RSA, as PEM without a passphrase."
                    properties:
                      namespace:
                        description: |-
                          The Secret's namespace, which the operator's --oci-secret-namespaces must allow. Default: the operator's
                          namespace.
                        nullable: true
                        type: string
                      secretKeyRef:
                        description: The name of the Secret, and the entry that holds the private key.
                        properties:
                          key:
                            description: The key of the entry in the Secret's data.
                            type: string
                          name:
                            default: ""
                            description: The Secret's name.
                            type: string
                          optional:
                            description: Ignored. The Secret is always required.
                            nullable: true
                            type: boolean
                        required:
                        - key
                        type: object
                    required:
                    - secretKeyRef
                    type: object
                  region:
                    description: The balancer's region, such as us-ashburn-1 or iad.
                    minLength: 1
                    type: string
                  tenancy:
                    description: The tenancy's OCID.
                    minLength: 1
                    type: string
                  user:
                    description: The user's OCID.
                    minLength: 1
                    type: string
                required:
                - fingerprint
                - privateKey
                - region
                - tenancy
                - user
                type: object
              backendSetName:
                description: >-
                  The name of an existing backend set. All its backends are replaced. An entry of
                  services may name another set.
                nullable: true
                type: string
              loadBalancerId:
                description: The OCID of a load balancer or a network load balancer.
                minLength: 1
                type: string
              nodePort:
                description: Registers the Nodes with this fixed port, from 1 to 65535.
                format: int64
                nullable: true
                type: integer
              port:
                description: The older name of nodePort. If both are set, this field is used.
                format: int64
                nullable: true
                type: integer
              service:
                description: |-
                  One Service, whose node port the backends get. Its own weight is ignored. Its own backendSetName is used only if
                  spec.backendSetName is not set.
                nullable: true
                properties:
                  backendSetName:
                    description: |-
                      The backend set for this Service. In spec.services, it overrides spec.backendSetName. In spec.service, it is
                      used only if spec.backendSetName is not set.
                    nullable: true
                    type: string
                  filterByEndpoints:
                    description: "If true, only the Nodes that run the Service's pods are registered. Default: false."
                    nullable: true
                    type: boolean
                  name:
                    description: The Service's name.
                    minLength: 1
                    type: string
                  namespace:
                    description: The Service's namespace.
                    minLength: 1
                    type: string
                  port:
                    description: >-
                      The number or the name of one of the Service's ports. The backends get that
                      port's node port.
                    x-kubernetes-int-or-string: true
                  weight:
                    default: 1
                    description: >-
                      The weight of each backend, or 0 to use spec.weight. It is ignored in
                      spec.service.
                    format: int64
                    type: integer
                required:
                - name
                - namespace
                - port
                type: object
              services:
                description: >-
                  Several Services, each for a different backend set. If two entries name the
                  same set, the last is used.
                items:
                  description: A port of a NodePort or LoadBalancer Service.
                  properties:
                    backendSetName:
                      description: |-
                        The backend set for this Service. In spec.services, it overrides spec.backendSetName. In spec.service, it is
                        used only if spec.backendSetName is not set.
                      nullable: true
                      type: string
                    filterByEndpoints:
                      description: "If true, only the Nodes that run the Service's pods are registered. Default: false."
                      nullable: true
                      type: boolean
                    name:
                      description: The Service's name.
                      minLength: 1
                      type: string
                    namespace:
                      description: The Service's namespace.
                      minLength: 1
                      type: string
                    port:
                      description: >-
                        The number or the name of one of the Service's ports. The backends get that
                        port's node port.
                      x-kubernetes-int-or-string: true
                    weight:
                      default: 1
                      description: >-
                        The weight of each backend, or 0 to use spec.weight. It is ignored in
                        spec.service.
                      format: int64
                      type: integer
                  required:
                  - name
                  - namespace
                  - port
                  type: object
                maxItems: 256
                type: array
              weight:
                default: 1
                description: >-
                  The weight of each backend. An entry of services uses it only if its own weight
                  is 0.
                format: int64
                type: integer
            required:
            - loadBalancerId
            type: object
          status:
            default:
              observedGeneration: -1
            description: The state of the backend sets when they were last read from OCI.
            nullable: true
            properties:
              backendSets:
                description: One entry for each backend set.
                items:
                  description: The state of one backend set.
                  properties:
                    backends:
                      description: The number of backends. It is present only while the set is in sync.
                      format: int64
                      nullable: true
                      type: integer
                    message:
                      description: An explanation of the reason.
                      type: string
                    name:
                      description: The set's name.
                      type: string
                    reason:
                      description: |-
                        InSync if the set has the wanted backends. Otherwise the cause: Invalid, KeyUnavailable, ReadFailed, Conflict,
                        ServiceError, TooManyBackends, WriteFailed, Held or Progressing.
                      type: string
                    workRequestId:
                      description: >-
                        The ID of the work request for the change that OCI is applying. A restarted
                        operator resumes waiting for it.
                      nullable: true
                      type: string
                  required:
                  - message
                  - name
                  - reason
                  type: object
                type: array
              conditions:
                description: >-
                  Ready is True in the phase READY. Reconciling and Stalled are present only
                  while they are True.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                default: -1
                description: The generation that this status describes. It is -1 until the first reconcile.
                format: int64
                nullable: true
                type: integer
              phase:
                description: |-
                  PENDING, REGISTERING or READY. PENDING means that the spec is invalid, the key is unusable, or a set has not
                  been read or belongs to another LBRegistrar. REGISTERING means that a set is not yet in sync. READY means that
                  every set has the wanted backends.
                type: string
              warnings:
                description: >-
                  Up to 10 notes on things that do not stop a reconcile, but may not be what you
                  meant.
                items:
                  type: string
                type: array
            type: object
        title: LBRegistrar
        type: object
    served: true
    storage: true
    subresources:
      status: {}
