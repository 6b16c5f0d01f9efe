# Generated. To update: TRIMTAB_UPDATE_MANIFESTS=1 cargo test --test e2e manifests
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: packages.uds.dev
spec:
  group: uds.dev
  names:
    categories:
    - trimtab
    kind: Package
    plural: packages
    shortNames:
    - pkg
    singular: package
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Status
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.endpoints
      name: Endpoints
      type: string
    - jsonPath: .status.monitors
      name: Monitors
      type: string
    - jsonPath: .status.networkPolicyCount
      name: Network Policies
      type: integer
    - jsonPath: .status.authorizationPolicyCount
      name: Authorization Policies
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Closes its namespace to all traffic but what it lists, routes hosts to it, and
          enrols it in the mesh.
        properties:
          spec:
            description: >-
              The traffic that an application needs, the hosts that lead to it, and the
              metrics to scrape from it.
            nullable: true
            properties:
              caBundle:
                description: Ignored. It is accepted for compatibility with UDS Core.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              monitor:
                description: |-
                  A list of ports for Prometheus to scrape. Each entry generates a ServiceMonitor or a PodMonitor, and the
                  policies that let Prometheus in. An entry needs portName, selector and targetPort. It may have podSelector,
                  path, kind, description, authorization and fallbackScrapeProtocol.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              network:
                description: >-
                  The traffic to allow and the hosts to route. Without it, the namespace gets
                  only the default policies.
                nullable: true
                properties:
                  allow:
                    description: |-
                      The traffic to allow. All other traffic is denied, even within the namespace, except for DNS, the mesh's own
                      traffic, and what expose and monitor need.
                    items:
                      description: |-
                        Allows traffic between pods of this namespace and a remote, which is the other end of the connection. Give exactly
                        one remote: remoteGenerated, remoteCidr, or remoteNamespace and/or remoteSelector.
                      properties:
                        description:
                          description: Becomes part of the names of the rule's policies.
                          maxLength: 4096
                          nullable: true
                          type: string
                        direction:
                          description: >-
                            Ingress for connections to this namespace's pods, or Egress for connections
                            from them.
                          enum:
                          - Ingress
                          - Egress
                          type: string
                        labels:
                          additionalProperties:
                            nullable: true
                            type: string
                          description: Extra labels for the rule's policies.
                          nullable: true
                          type: object
                        podLabels:
                          additionalProperties:
                            nullable: true
                            type: string
                          description: The deprecated name of selector. If both are set, this field is used.
                          nullable: true
                          type: object
                        port:
                          description: A port to allow. If neither port nor ports lists one, every port is allowed.
                          maximum: 65535.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        ports:
                          description: A list of ports to allow, in addition to port.
                          items:
                            maximum: 65535.0
                            minimum: 1.0
                            type: integer
                          maxItems: 256
                          nullable: true
                          type: array
                        remoteCidr:
                          description: A range of IPv4 or IPv6 addresses, such as 10.0.0.0/8.
                          maxLength: 64
                          nullable: true
                          type: string
                        remoteGenerated:
                          description: |-
                            A predefined remote: KubeAPI (the API server), KubeNodes (every Node), IntraNamespace (every pod of this
                            namespace), CloudMetadata (the cloud's metadata service), or Anywhere (everything except CloudMetadata).
                          maxLength: 16
                          nullable: true
                          pattern: ^(KubeAPI|KubeNodes|IntraNamespace|CloudMetadata|Anywhere)$
                          type: string
                        remoteHost:
                          description: |-
                            Not supported, because a NetworkPolicy cannot name a host. A rule with this field allows nothing, and the
                            Package is Degraded. Use remoteCidr instead.
                          maxLength: 253
                          nullable: true
                          type: string
                        remoteNamespace:
                          description: |-
                            The namespace of the remote pods. "" and "*" mean every namespace. If only remoteSelector is set, the namespace
                            is the Package's own.
                          maxLength: 63
                          nullable: true
                          type: string
                        remotePodLabels:
                          additionalProperties:
                            nullable: true
                            type: string
                          description: The deprecated name of remoteSelector. If both are set, this field is used.
                          nullable: true
                          type: object
                        remoteProtocol:
                          description: |-
                            TCP or UDP. Default: TCP, or every protocol if the rule has no port and no remoteServiceAccount. TLS and HTTP
                            are accepted only with remoteHost.
                          maxLength: 16
                          nullable: true
                          pattern: ^(TCP|UDP|TLS|HTTP)$
                          type: string
                        remoteSelector:
                          additionalProperties:
                            nullable: true
                            type: string
                          description: "The labels of the remote pods. Default: all pods of remoteNamespace."
                          nullable: true
                          type: object
                        remoteServiceAccount:
                          description: |-
                            For Ingress over TCP: the service account that callers must run as. It is in remoteNamespace, or in this
                            namespace if the rule names none. Istio checks it, so it protects only pods that are in the mesh. It is ignored
                            on an Egress rule.
                          maxLength: 253
                          nullable: true
                          type: string
                        selector:
                          additionalProperties:
                            nullable: true
                            type: string
                          description: "The labels of the pods in this namespace that the rule applies to. Default: all pods."
                          nullable: true
                          type: object
                        serviceAccount:
                          description: |-
                            Not supported, because a NetworkPolicy cannot select pods by their service account. A rule with this field
                            allows nothing, and the Package is Degraded. Use selector instead.
                          maxLength: 253
                          nullable: true
                          type: string
                      required:
                      - direction
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - message: "name a remote; to allow all, write remoteGenerated: Anywhere, or for all pods remoteNamespace: \"*\""
                        rule: >-
                          has(self.remoteGenerated) || has(self.remoteNamespace) ||
                          has(self.remoteSelector) || has(self.remotePodLabels) || self.?remoteCidr.orValue('') != '' ||
                          self.?remoteHost.orValue('') != ''
                      - message: >-
                          give only one of remoteGenerated, remoteNamespace with remoteSelector,
                          remoteCidr and remoteHost
                        rule: "(has(self.remoteGenerated) ? 1 : 0) + (has(self.remoteNamespace) || has(self.remoteSelector) || has(self.remotePodLabels) ? 1 : 0) + (self.?remoteCidr.orValue('') != '' ? 1 : 0) + (self.?remoteHost.orValue('') != '' ? 1 : 0) <= 1"
                      - fieldPath: .remoteProtocol
                        message: TLS and HTTP go with remoteHost, and TCP and UDP with every other remote
                        rule: "!has(self.remoteProtocol) || (self.remoteProtocol in ['TLS', 'HTTP']) == (self.?remoteHost.orValue('') != '')"
                      - fieldPath: .remoteHost
                        message: remoteHost is for Egress only, and takes no wildcard
                        rule: "!has(self.remoteHost) || self.remoteHost == '' || (self.direction == 'Egress' && !self.remoteHost.contains('*'))"
                      - fieldPath: .remoteProtocol
                        message: UDP does not go with KubeAPI, KubeNodes or CloudMetadata
                        rule: >-
                          self.?remoteProtocol.orValue('') != 'UDP' || !has(self.remoteGenerated) ||
                          !(self.remoteGenerated in ['KubeAPI', 'KubeNodes', 'CloudMetadata'])
                      - fieldPath: .serviceAccount
                        message: "serviceAccount needs remoteHost, or Egress to remoteGenerated: Anywhere"
                        rule: >-
                          self.?serviceAccount.orValue('') == '' || self.?remoteHost.orValue('') != '' ||
                          (self.direction == 'Egress' && self.?remoteGenerated.orValue('') == 'Anywhere')
                    maxItems: 1024
                    nullable: true
                    type: array
                  expose:
                    description: Host names to route from an Istio gateway to Services of this namespace.
                    items:
                      description: A host name on a gateway, and the Service that it is routed to.
                      properties:
                        advancedHTTP:
                          description: Parts of an Istio HTTP route, which are copied into the VirtualService.
                          nullable: true
                          properties:
                            corsPolicy:
                              nullable: true
                              properties:
                                allowCredentials:
                                  nullable: true
                                  type: boolean
                                allowHeaders:
                                  items:
                                    type: string
                                  nullable: true
                                  type: array
                                allowMethods:
                                  items:
                                    type: string
                                  nullable: true
                                  type: array
                                allowOrigin:
                                  items:
                                    type: string
                                  nullable: true
                                  type: array
                                allowOrigins:
                                  items:
                                    properties:
                                      exact:
                                        nullable: true
                                        type: string
                                      prefix:
                                        nullable: true
                                        type: string
                                      regex:
                                        nullable: true
                                        type: string
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  nullable: true
                                  type: array
                                exposeHeaders:
                                  items:
                                    type: string
                                  nullable: true
                                  type: array
                                maxAge:
                                  nullable: true
                                  type: string
                                unmatchedPreflights:
                                  nullable: true
                                  pattern: ^(UNSPECIFIED|FORWARD|IGNORE)$
                                  type: string
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            directResponse:
                              nullable: true
                              properties:
                                body:
                                  nullable: true
                                  properties:
                                    bytes:
                                      format: byte
                                      nullable: true
                                      type: string
                                    string:
                                      nullable: true
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                status:
                                  maximum: 4294967295.0
                                  minimum: 0.0
                                  type: integer
                              required:
                              - status
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            headers:
                              nullable: true
                              properties:
                                request:
                                  nullable: true
                                  properties:
                                    add:
                                      additionalProperties:
                                        nullable: true
                                        type: string
                                      nullable: true
                                      type: object
                                    remove:
                                      items:
                                        type: string
                                      nullable: true
                                      type: array
                                    set:
                                      additionalProperties:
                                        nullable: true
                                        type: string
                                      nullable: true
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                response:
                                  nullable: true
                                  properties:
                                    add:
                                      additionalProperties:
                                        nullable: true
                                        type: string
                                      nullable: true
                                      type: object
                                    remove:
                                      items:
                                        type: string
                                      nullable: true
                                      type: array
                                    set:
                                      additionalProperties:
                                        nullable: true
                                        type: string
                                      nullable: true
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            match:
                              items:
                                properties:
                                  ignoreUriCase:
                                    nullable: true
                                    type: boolean
                                  method:
                                    nullable: true
                                    properties:
                                      exact:
                                        nullable: true
                                        type: string
                                      prefix:
                                        nullable: true
                                        type: string
                                      regex:
                                        nullable: true
                                        type: string
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  name:
                                    nullable: true
                                    type: string
                                  queryParams:
                                    additionalProperties:
                                      nullable: true
                                      properties:
                                        exact:
                                          nullable: true
                                          type: string
                                        prefix:
                                          nullable: true
                                          type: string
                                        regex:
                                          nullable: true
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    nullable: true
                                    type: object
                                  uri:
                                    nullable: true
                                    properties:
                                      exact:
                                        nullable: true
                                        type: string
                                      prefix:
                                        nullable: true
                                        type: string
                                      regex:
                                        nullable: true
                                        type: string
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              nullable: true
                              type: array
                            redirect:
                              nullable: true
                              properties:
                                authority:
                                  nullable: true
                                  type: string
                                derivePort:
                                  nullable: true
                                  pattern: ^(FROM_PROTOCOL_DEFAULT|FROM_REQUEST_PORT)$
                                  type: string
                                port:
                                  maximum: 4294967295.0
                                  minimum: 0.0
                                  nullable: true
                                  type: integer
                                prefixRewrite:
                                  nullable: true
                                  type: string
                                redirectCode:
                                  maximum: 4294967295.0
                                  minimum: 0.0
                                  nullable: true
                                  type: integer
                                scheme:
                                  nullable: true
                                  type: string
                                uri:
                                  nullable: true
                                  type: string
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            retries:
                              nullable: true
                              properties:
                                attempts:
                                  format: int32
                                  nullable: true
                                  type: integer
                                backoff:
                                  nullable: true
                                  type: string
                                perTryTimeout:
                                  nullable: true
                                  type: string
                                retryIgnorePreviousHosts:
                                  nullable: true
                                  type: boolean
                                retryOn:
                                  nullable: true
                                  type: string
                                retryRemoteLocalities:
                                  nullable: true
                                  type: boolean
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            rewrite:
                              nullable: true
                              properties:
                                authority:
                                  nullable: true
                                  type: string
                                uri:
                                  nullable: true
                                  type: string
                                uriRegexRewrite:
                                  nullable: true
                                  properties:
                                    match:
                                      nullable: true
                                      type: string
                                    rewrite:
                                      nullable: true
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            timeout:
                              nullable: true
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        annotations:
                          additionalProperties:
                            nullable: true
                            type: string
                          description: Ignored. It is accepted for compatibility with UDS Core.
                          nullable: true
                          type: object
                        description:
                          description: Becomes part of the VirtualService's name.
                          maxLength: 4096
                          nullable: true
                          type: string
                        domain:
                          description: |-
                            The domain of a gateway of your own. Default: the operator's --admin-domain if the gateway's name contains
                            "admin", and otherwise its --domain.
                          maxLength: 253
                          nullable: true
                          type: string
                        gateway:
                          description: "The gateway: tenant (the default), admin, passthrough, or the name of a gateway of your own."
                          maxLength: 48
                          nullable: true
                          type: string
                        host:
                          description: |-
                            The name in front of the domain: with the domain uds.dev, "shop" gives shop.uds.dev. "." means the domain
                            itself. Required.
                          maxLength: 253
                          nullable: true
                          type: string
                        match:
                          description: The deprecated name of advancedHTTP.match. If both are set, this field is used.
                          items:
                            properties:
                              ignoreUriCase:
                                nullable: true
                                type: boolean
                              method:
                                nullable: true
                                properties:
                                  exact:
                                    nullable: true
                                    type: string
                                  prefix:
                                    nullable: true
                                    type: string
                                  regex:
                                    nullable: true
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              name:
                                nullable: true
                                type: string
                              queryParams:
                                additionalProperties:
                                  nullable: true
                                  properties:
                                    exact:
                                      nullable: true
                                      type: string
                                    prefix:
                                      nullable: true
                                      type: string
                                    regex:
                                      nullable: true
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                nullable: true
                                type: object
                              uri:
                                nullable: true
                                properties:
                                  exact:
                                    nullable: true
                                    type: string
                                  prefix:
                                    nullable: true
                                    type: string
                                  regex:
                                    nullable: true
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          nullable: true
                          type: array
                        podLabels:
                          additionalProperties:
                            nullable: true
                            type: string
                          description: The deprecated name of selector. If both are set, selector is used.
                          nullable: true
                          type: object
                        port:
                          description: The port of the Service.
                          maximum: 65535.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        protocol:
                          description: >-
                            HTTP (the default) or UDP. UDP cannot be routed, so such an entry generates
                            nothing and the Package is Degraded.
                          maxLength: 16
                          nullable: true
                          pattern: ^(HTTP|UDP)$
                          type: string
                        selector:
                          additionalProperties:
                            nullable: true
                            type: string
                          description: >-
                            The labels of the pods behind the Service, which the gateway may then reach. {}
                            selects every pod.
                          nullable: true
                          type: object
                        service:
                          description: >-
                            The Service of this namespace to route to. Required unless advancedHTTP has a
                            redirect or a directResponse.
                          maxLength: 253
                          nullable: true
                          type: string
                        targetPort:
                          description: "The port of the pods. Default: the same as port."
                          maximum: 65535.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        uptime:
                          description: Ignored. It is accepted for compatibility with UDS Core.
                          nullable: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - fieldPath: .host
                        message: give a host; "." is the domain itself
                        rule: self.?protocol.orValue('') == 'UDP' || self.?host.orValue('') != ''
                      - message: protocol UDP excludes host, domain, match, advancedHTTP, uptime and podLabels
                        rule: >-
                          self.?protocol.orValue('') != 'UDP' || !(has(self.host) || has(self.domain) ||
                          has(self.match) || has(self.advancedHTTP) || has(self.uptime) ||
                          has(self.podLabels))
                      - fieldPath: .gateway
                        message: >-
                          a gateway's name must be lower-case letters, digits and single '-', with a
                          letter at each end
                        rule: "!has(self.gateway) || self.gateway.matches('^[a-z]((-?[a-z0-9])*-?[a-z])?$')"
                      - fieldPath: .domain
                        message: the gateways tenant, admin and passthrough take their domain from the operator
                        rule: >-
                          self.?domain.orValue('') == '' || !has(self.gateway) || !(self.gateway in
                          ['tenant', 'admin', 'passthrough'])
                      - message: a passthrough gateway sees no HTTP, so it excludes advancedHTTP and match
                        rule: "!has(self.gateway) || !self.gateway.contains('passthrough') || !(has(self.advancedHTTP) || has(self.match))"
                      - message: advancedHTTP.directResponse excludes service, selector, port and targetPort
                        rule: "!has(self.advancedHTTP) || !has(self.advancedHTTP.directResponse) || !(has(self.service) || has(self.selector) || has(self.podLabels) || has(self.port) || has(self.targetPort))"
                      - message: >-
                          give service and port, or else advancedHTTP.redirect or
                          advancedHTTP.directResponse
                        rule: >-
                          (has(self.service) && has(self.port)) || (has(self.advancedHTTP) &&
                          (has(self.advancedHTTP.redirect) || has(self.advancedHTTP.directResponse)))
                      - fieldPath: .selector
                        message: give the labels of the pods behind the Service; {} is all pods
                        rule: has(self.selector) || has(self.podLabels) || has(self.advancedHTTP)
                    maxItems: 1024
                    nullable: true
                    type: array
                  serviceMesh:
                    description: How the namespace joins the Istio mesh.
                    nullable: true
                    properties:
                      mode:
                        description: |-
                          Either sidecar or ambient. Default: the mode that the namespace is in, or else the operator's --mesh-mode.
                          Entering or leaving sidecar mode restarts the namespace's pods.
                        maxLength: 16
                        nullable: true
                        pattern: ^(sidecar|ambient)$
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - fieldPath: .serviceMesh.mode
                  message: an allow rule has a serviceAccount, which does not go with mode sidecar
                  rule: "!has(self.allow) || self.?serviceMesh.?mode.orValue('') != 'sidecar' || self.allow.all(rule, rule.?serviceAccount.orValue('') == '')"
              sso:
                description: |-
                  Single sign-on clients, accepted for compatibility with UDS Core. No client is created and no login is provided.
                  So a rule, route or monitor that could reach the pods of an enableAuthserviceSelector is withheld: it generates
                  no policy, and the Package is Degraded.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            default:
              observedGeneration: -1
            description: The observed state of the Package.
            nullable: true
            properties:
              authorizationPolicyCount:
                default: 0
                description: The number of generated AuthorizationPolicies.
                format: int64
                type: integer
              authserviceClients:
                description: Always empty. The field exists for compatibility with UDS Core.
                items:
                  description: A client of UDS Core's login service.
                  properties:
                    clientId:
                      description: The client's name.
                      nullable: true
                      type: string
                    selector:
                      additionalProperties:
                        type: string
                      description: The labels of the pods that the client protects.
                      nullable: true
                      type: object
                  type: object
                type: array
              conditions:
                description: |-
                  Ready is True in the phase Ready. FullyApplied is True while the spec is valid and notActedOn is empty.
                  Reconciling and Stalled are present only while they are True.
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
              endpoints:
                description: >-
                  The host names that are routed, in the order of spec.network.expose. At most
                  100 are listed.
                items:
                  type: string
                type: array
              lastValidSpec:
                description: The last valid spec, as JSON. It stays in force while the spec is invalid.
                nullable: true
                type: string
              meshMode:
                description: "How a namespace's pods join the Istio mesh: sidecar or ambient."
                enum:
                - sidecar
                - ambient
                nullable: true
                type: string
              monitors:
                description: >-
                  The names of the generated ServiceMonitors and PodMonitors. At most 100 are
                  listed.
                items:
                  type: string
                type: array
              networkPolicyCount:
                default: 0
                description: The number of generated NetworkPolicies.
                format: int64
                type: integer
              notActedOn:
                description: |-
                  The parts of the spec that are ignored or withheld, and any pods that still need a restart. At most 50 entries
                  are listed.
                items:
                  description: A part of the spec that is ignored or withheld.
                  properties:
                    field:
                      description: The path of the field, such as `spec.network.serviceMesh`.
                      type: string
                    reason:
                      description: Why the field is not acted on, and what happens instead.
                      type: string
                    withheld:
                      description: |-
                        True if a rule or route is withheld: it generates no policy, so its traffic stays closed and the Package is
                        Degraded.
                      type: boolean
                  required:
                  - field
                  - reason
                  type: object
                type: array
              observedGeneration:
                default: -1
                description: >-
                  The last generation that became Ready, Degraded or Failed. It is -1 until one
                  has.
                format: int64
                nullable: true
                type: integer
              phase:
                description: |-
                  The state of the Package: Pending, Ready, Degraded, Retrying, Failed, Removing or RemovalFailed. Degraded means that
                  a rule or route is withheld and the rest is in force. The message of the Ready condition gives the cause.
                enum:
                - Pending
                - Ready
                - Degraded
                - Retrying
                - Failed
                - Removing
                - RemovalFailed
                nullable: true
                type: string
              probes:
                description: Always empty. The field exists for compatibility with UDS Core.
                items:
                  type: string
                type: array
              retryAttempt:
                default: 0
                description: >-
                  How many times in a row a write has been rejected. It is 0 outside the phase
                  Retrying.
                format: int64
                type: integer
              ssoClients:
                description: Always empty. The field exists for compatibility with UDS Core.
                items:
                  type: string
                type: array
            type: object
        title: Package
        type: object
        x-kubernetes-validations:
        - message: a Package's name must be at most 59 characters
          rule: size(self.metadata.name) <= 59
    served: true
    storage: true
    subresources:
      status: {}
