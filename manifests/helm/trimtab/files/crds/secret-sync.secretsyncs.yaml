# Generated. To update: TRIMTAB_UPDATE_MANIFESTS=1 cargo test --test e2e manifests
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: secretsyncs.trimtab.dev
spec:
  group: trimtab.dev
  names:
    categories:
    - trimtab
    kind: SecretSync
    plural: secretsyncs
    singular: secretsync
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      priority: 1
      type: string
    - jsonPath: .status.targets
      name: Targets
      type: integer
    - jsonPath: .status.inSync
      name: InSync
      type: integer
    - jsonPath: .status.lastSyncTime
      name: LastSync
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Keeps copies of one Secret, or of those that a selector matches, in other
          namespaces.
        properties:
          spec:
            description: What to copy, and where to.
            properties:
              adoptExisting:
                description: |-
                  Whether to take over an object that already exists where a copy belongs. Never (the default) reports a Conflict.
                  IfIdentical takes it over if it has the same keys and values as the copy. Always takes it over and overwrites it. It
                  has an effect only in a cluster-scoped sync, or one in a namespace that the operator's --admin-namespaces lists.
                enum:
                - Never
                - IfIdentical
                - Always
                nullable: true
                type: string
              deletionPolicy:
                default: Delete
                description: |-
                  What happens to a copy that is no longer wanted, as when its source or this resource is deleted. Delete (the
                  default) deletes it. Retain keeps it but stops updating it, and a later sync of the same source can take it
                  over.
                enum:
                - Delete
                - Retain
                type: string
              destinationName:
                description: "The name of the copies. Default: the source's name. It can be set only if the source is given by name."
                maxLength: 253
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              destinationNamespace:
                description: |-
                  A namespace to copy to. Copies go to every namespace that is named, or that namespaceSelector or
                  namespacePatterns matches. At least one destination is required.
                maxLength: 63
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              destinationNamespaces:
                description: A list of namespaces to copy to, by exact name.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 5000
                type: array
              excludeAnnotations:
                description: |-
                  Annotations to leave out of the copies. Each entry is an exact key, or a prefix followed by *, such as
                  example.com/*.
                items:
                  maxLength: 318
                  pattern: ^([-A-Za-z0-9_./]+\*?|\*)$
                  type: string
                maxItems: 1000
                type: array
              excludeKeys:
                description: |-
                  Data keys to leave out of the copies, by exact name. A copy of a Secret that leaves a key out gets none of the
                  source's annotations.
                items:
                  maxLength: 253
                  pattern: ^[-._a-zA-Z0-9]+$
                  type: string
                maxItems: 1000
                type: array
              excludeLabels:
                description: >-
                  Labels to leave out of the copies. Each entry is an exact key, or a prefix
                  followed by *, such as example.com/*.
                items:
                  maxLength: 318
                  pattern: ^([-A-Za-z0-9_./]+\*?|\*)$
                  type: string
                maxItems: 1000
                type: array
              excludeNamespaces:
                description: >-
                  Namespaces that never get a copy, by exact name, even if another field names or
                  matches them.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 5000
                type: array
              keys:
                description: |-
                  The data keys to copy. Default: all. If a source lacks one, the rest are copied and Ready is False with the
                  reason KeyMissing. A copy of a Secret that leaves a key out gets none of the source's annotations.
                items:
                  maxLength: 253
                  pattern: ^[-._a-zA-Z0-9]+$
                  type: string
                maxItems: 1000
                minItems: 1
                nullable: true
                type: array
              maxMatched:
                description: |-
                  The maximum number of namespaces to copy to: a count, or a percentage of all namespaces, such as 10%. If more
                  match, no new namespace gets a copy until you approve that with the annotation trimtab.dev/approve-generation.
                  Default: no limit.
                minimum: 0.0
                nullable: true
                pattern: ^(100|[1-9]?[0-9])%$
                x-kubernetes-int-or-string: true
              maxRemovals:
                description: |-
                  The maximum number of copies that one edit of the spec may remove: a count, or a percentage of the existing
                  copies, such as 10%. An edit that exceeds it removes nothing until you approve it with the annotation
                  trimtab.dev/approve-generation. Default: no limit, but a removal always needs approval if, after the edit, the
                  whole spec, namespaceSelector or namespacePatterns matches nothing.
                minimum: 0.0
                nullable: true
                pattern: ^(100|[1-9]?[0-9])%$
                x-kubernetes-int-or-string: true
              namespacePatterns:
                description: |-
                  Globs for namespaces to copy to, such as team-*. * stands for any characters and ? for one, and the whole name
                  must match. A glob never matches kube-system, kube-public or kube-node-lease.
                items:
                  maxLength: 63
                  pattern: ^[-a-z0-9*?]+$
                  type: string
                maxItems: 100
                type: array
              namespaceSelector:
                description: |-
                  A label selector for namespaces to copy to. It never matches kube-system, kube-public or kube-node-lease. An
                  empty selector, {}, matches all other namespaces.
                nullable: true
                properties:
                  matchExpressions:
                    description: Further conditions on an object's labels.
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
                type: object
                x-kubernetes-preserve-unknown-fields: true
              paused:
                description: |-
                  If true, no copy is created, updated or removed. Copies are still removed if this resource is deleted, or if a
                  source or destination withdraws its consent.
                nullable: true
                type: boolean
              secretName:
                description: >-
                  The name of a single object to copy. Set either this or the label selector for
                  sources, but not both.
                maxLength: 253
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              secretSelector:
                description: A label selector for the objects to copy from the source namespace.
                nullable: true
                properties:
                  matchExpressions:
                    description: Further conditions on an object's labels.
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
                type: object
                x-kubernetes-preserve-unknown-fields: true
              sourceNamespace:
                description: |-
                  The namespace to copy from. Default: this resource's own namespace. Unless this resource is in one of
                  the operator's admin namespaces, a source in another namespace must allow the copy with the annotation
                  trimtab.dev/share-with. A Secret needs that even in the same namespace.
                maxLength: 63
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: give exactly one of secretName and secretSelector
              rule: has(self.secretName) != has(self.secretSelector)
            - message: destinationName needs secretName
              rule: "!has(self.destinationName) || has(self.secretName)"
            - message: >-
                give at least one of destinationNamespace, destinationNamespaces,
                namespacePatterns and namespaceSelector
              rule: >-
                has(self.destinationNamespace) || (has(self.destinationNamespaces) &&
                size(self.destinationNamespaces) > 0) || has(self.namespaceSelector) ||
                (has(self.namespacePatterns) && size(self.namespacePatterns) > 0)
            - message: >-
                a source cannot be copied onto itself; remove sourceNamespace from the
                destinations
              rule: "!has(self.sourceNamespace) || (has(self.destinationName) && has(self.secretName) && self.destinationName != self.secretName) || (has(self.excludeNamespaces) && self.sourceNamespace in self.excludeNamespaces) || !((has(self.destinationNamespace) && self.destinationNamespace == self.sourceNamespace) || (has(self.destinationNamespaces) && self.sourceNamespace in self.destinationNamespaces))"
          status:
            default:
              observedGeneration: -1
            description: >-
              The observed state of the copies. A target is the namespace and name where one
              copy belongs.
            nullable: true
            properties:
              acceptedSpec:
                description: |-
                  A hash of the last spec that passed the check against accidental removals. An edit that returns to that spec
                  needs no approval.
                nullable: true
                type: string
              conditions:
                description: The condition Ready, and Reconciling or Stalled while they are true.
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
                description: The number of targets where an object exists that is not this resource's copy.
                format: int64
                type: integer
              copiedFrom:
                description: |-
                  The source namespace, as NAME/UID. If that namespace is deleted and created again, the copies are kept until
                  their sources return.
                nullable: true
                type: string
              failed:
                default: 0
                description: The number of copies that could not be written or removed.
                format: int64
                type: integer
              inSync:
                default: 0
                description: The number of targets that have an up-to-date copy.
                format: int64
                type: integer
              lastSyncTime:
                description: When a copy was last written or removed, or this generation first became Ready.
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                default: -1
                description: >-
                  The generation that this status describes. It is -1 until the controller has
                  evaluated the resource.
                format: int64
                type: integer
              problems:
                description: The ten most serious problems, sorted by namespace and name.
                items:
                  description: Something that keeps a copy from being made or removed.
                  properties:
                    message:
                      description: What is wrong, and what to do about it.
                      type: string
                    name:
                      description: >-
                        The name of the source or copy that has the problem. Empty if the problem
                        concerns the whole namespace.
                      type: string
                    namespace:
                      description: >-
                        The namespace that has the problem. Empty if the problem concerns the whole
                        resource.
                      type: string
                    reason:
                      description: One of the reasons of the condition Ready.
                      type: string
                  required:
                  - message
                  - name
                  - namespace
                  - reason
                  type: object
                type: array
              sources:
                default: 0
                description: The number of objects that are copied.
                format: int64
                type: integer
              targets:
                default: 0
                description: The number of copies that there should be.
                format: int64
                type: integer
            type: object
        required:
        - spec
        title: SecretSync
        type: object
    served: true
    storage: true
    subresources:
      status: {}
