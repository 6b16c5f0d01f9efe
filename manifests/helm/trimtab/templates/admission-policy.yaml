# The operator restores what a Node's record says was there before. A kubelet may edit its own Node's annotations, so
# by forging the record it could get labels that it may not set itself.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: trimtab-node-record
  labels:
    app.kubernetes.io/name: trimtab
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE, UPDATE]
      # A write to the status can change annotations too.
      resources: [nodes, nodes/status]
  matchConditions:
  - name: from-a-kubelet
    expression: "'system:nodes' in request.userInfo.groups"
  validations:
  - expression: >-
      object.metadata.?annotations[?'trimtab.dev/managed'] ==
      (oldObject == null ? optional.none() : oldObject.metadata.?annotations[?'trimtab.dev/managed'])
    message: a kubelet may not set, change or remove the annotation trimtab.dev/managed
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: trimtab-node-record
  labels:
    app.kubernetes.io/name: trimtab
spec:
  policyName: trimtab-node-record
  validationActions: [Deny]
