# Generated. To update: TRIMTAB_UPDATE_MANIFESTS=1 cargo test --test e2e manifests
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: namespaceconfigs.factotum.io
spec:
  group: factotum.io
  names:
    categories:
    - trimtab
    kind: NamespaceConfig
    plural: namespaceconfigs
    singular: namespaceconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      priority: 1
      type: string
    - jsonPath: .status.matched
      name: Matched
      type: integer
    - jsonPath: .status.inSync
      name: InSync
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Keeps labels and annotations on the Namespaces that a selector matches.
        properties:
          spec:
            description: The labels and annotations to keep, and the Namespaces to keep them on.
            properties:
              annotations:
                additionalProperties:
                  type: string
                description: |-
                  Annotations to keep on the matching objects. "" sets an empty value. To delete an annotation, use
                  removeAnnotations.
                type: object
              deletionPolicy:
                description: |-
                  What happens to a label, annotation or taint that is no longer wanted, as when the config is deleted or an
                  object stops matching. Delete (the default) restores its earlier value, or removes it if it had none. Retain
                  leaves it as it is.
                nullable: true
                pattern: ^(Delete|Retain)$
                type: string
              labels:
                additionalProperties:
                  maxLength: 63
                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                  type: string
                description: >-
                  Labels to keep on the matching objects. "" sets an empty value. To delete a
                  label, use removeLabels.
                type: object
              maxMatched:
                description: |-
                  The maximum number of objects that the selector may match: a count, or a percentage of all Nodes or Namespaces,
                  such as 10%. If more match, the config is applied to no new object until you approve that with the annotation
                  trimtab.dev/approve-generation. Default: no limit.
                minimum: 0.0
                nullable: true
                pattern: ^(100|[1-9]?[0-9])%$
                x-kubernetes-int-or-string: true
              maxRemovals:
                description: |-
                  The maximum number of objects that may lose labels, annotations or taints through one edit of the spec: a count,
                  or a percentage of the objects that the config manages, such as 10%. An edit that exceeds it removes nothing
                  until you approve it with the annotation trimtab.dev/approve-generation. Default: no limit, but an edit that
                  matches nothing always needs approval.
                minimum: 0.0
                nullable: true
                pattern: ^(100|[1-9]?[0-9])%$
                x-kubernetes-int-or-string: true
              paused:
                description: |-
                  If true, the config changes nothing, and what it has already set stays until it is deleted. status.matched is
                  still updated, so you can preview a selector.
                nullable: true
                type: boolean
              priority:
                description: |-
                  Decides between configs that want different values for a label, annotation or taint. The highest priority wins.
                  At equal priority, the config that has already set the value wins, and then the oldest. Default: 0.
                format: int64
                nullable: true
                type: integer
              removeAnnotations:
                description: >-
                  The keys of annotations to remove from the matching objects. They are removed
                  again if they come back.
                items:
                  type: string
                type: array
              removeLabels:
                description: >-
                  The keys of labels to remove from the matching objects. They are removed again
                  if they come back.
                items:
                  type: string
                type: array
              selector:
                description: |-
                  The Namespaces that this config applies to. Without a selector, it applies to all Namespaces, including
                  kube-system. A Namespace must match every entry. An entry KEY: PATTERN is short for the same entry under
                  namespaceSelector.
                nullable: true
                properties:
                  matchExpressions:
                    description: >-
                      Conditions on an object's labels, as in any label selector. Values are compared
                      exactly.
                    items:
                      description: A condition on one label.
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: One of In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: At least one value for In and NotIn; none for Exists and DoesNotExist.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  matchLabels:
                    additionalProperties:
                      nullable: true
                      type: string
                    description: Labels that an object must have, with exactly these values.
                    type: object
                  namespaceSelector:
                    additionalProperties:
                      nullable: true
                      type: string
                    description: |-
                      Maps a label's key to a regular expression (RE2) for its value, such as ^prod$. "" matches any value. If a
                      pattern has no anchor and matches only part of a value, that object is left as it is, and the config reports
                      AmbiguousPattern.
                    type: object
                type: object
                x-kubernetes-preserve-unknown-fields: true
              taints:
                description: "Must be empty: a Namespace has no taints. Use a NodeConfig."
                items:
                  description: A taint to keep.
                  properties:
                    effect:
                      description: NoSchedule, PreferNoSchedule or NoExecute. NoExecute evicts running pods.
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      description: The taint's key.
                      type: string
                    timeAdded:
                      description: Ignored. The controller sets the time itself when it adds a NoExecute taint.
                      format: date-time
                      nullable: true
                      type: string
                    value:
                      description: The taint's value, if any.
                      maxLength: 63
                      nullable: true
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
                x-kubernetes-validations:
                - message: a Namespace has no taints; put them in a NodeConfig
                  rule: size(self) == 0
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            default:
              observedGeneration: -1
            description: The observed state of the config.
            nullable: true
            properties:
              acceptedSpec:
                description: |-
                  A hash of the last spec that passed the check against accidental removals. An edit that returns to that spec
                  needs no approval.
                nullable: true
                type: string
              appliedAnnotations:
                additionalProperties:
                  type: string
                description: The annotations of the last valid spec.
                type: object
              appliedLabels:
                additionalProperties:
                  type: string
                description: The labels of the last valid spec.
                type: object
              appliedPriority:
                description: >-
                  The priority that another config must exceed to override this one while it is
                  paused or invalid.
                format: int64
                nullable: true
                type: integer
              conditions:
                description: |-
                  The conditions Ready and Applied, and Reconciling or Stalled while they are true. Applied always has the same
                  status as Ready, but Ready gives the more specific reason.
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
              conflicted:
                default: 0
                description: |-
                  The number of objects on which another config or a Package overrides a label, annotation or taint of this
                  config.
                format: int64
                type: integer
              failed:
                default: 0
                description: The number of objects that could not be updated.
                format: int64
                type: integer
              inSync:
                default: 0
                description: The number of matching objects that are as the spec asks.
                format: int64
                type: integer
              matched:
                default: 0
                description: The number of objects that the selector matches.
                format: int64
                type: integer
              observedGeneration:
                default: -1
                description: >-
                  The generation that this status describes. It is -1 until the controller has
                  evaluated the config.
                format: int64
                nullable: true
                type: integer
              problems:
                description: The ten most serious problems, sorted by the name of the Node or Namespace.
                items:
                  description: A problem with applying the config to one Node or Namespace.
                  properties:
                    key:
                      description: The key of the label, annotation or taint.
                      type: string
                    message:
                      description: What happened.
                      type: string
                    reason:
                      description: AmbiguousPattern, WriteFailed, Conflict or Contested.
                      type: string
                    target:
                      description: The name of the Node or Namespace.
                      type: string
                  required:
                  - key
                  - message
                  - reason
                  - target
                  type: object
                type: array
            type: object
        title: NamespaceConfig
        type: object
    served: true
    storage: true
    subresources:
      status: {}
