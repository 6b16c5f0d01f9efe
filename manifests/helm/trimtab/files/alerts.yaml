# Prometheus alert rules for Trimtab. docs/operations.md says what each asks of you.
# Other operators serve some of these metrics too, so every rule selects a scrape job whose name contains "trimtab".
groups:
  - name: trimtab
    rules:
      - alert: TrimtabDown
        expr: absent(up{job=~".*trimtab.*"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Trimtab can be scraped.

      - alert: TrimtabReplicaDown
        expr: up{job=~".*trimtab.*"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The replica {{ $labels.instance }} cannot be scraped."

      - alert: TrimtabRestarting
        expr: changes(process_start_time_seconds{job=~".*trimtab.*"}[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "The replica {{ $labels.instance }} keeps restarting."

      - alert: TrimtabNoLeader
        expr: max by (namespace, job) (leader_election_master_status{job=~".*trimtab.*"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica leads, so nothing is repaired.

      # A watch with nothing to say is renewed within about ten minutes, which counts as hearing from the server.
      - alert: TrimtabCacheStale
        expr: max by (namespace, job, instance, resource) (trimtab_informer_silence_seconds{job=~".*trimtab.*"}) > 720
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "The replica {{ $labels.instance }} hears nothing of {{ $labels.resource }}."

      - alert: TrimtabControllersWaiting
        expr: max by (namespace, job, instance, resource) (trimtab_informer_stale{job=~".*trimtab.*"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The replica {{ $labels.instance }} cannot refresh its cache of {{ $labels.resource }}."

      - alert: TrimtabUndecodableObjects
        expr: max by (namespace, job, resource) (trimtab_informer_undecodable_objects{job=~".*trimtab.*"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Some {{ $labels.resource }} cannot be decoded."

      # Every replica counts the same resources, so these take the largest count and not the sum.
      - alert: TrimtabResourcesNotReady
        expr: max by (namespace, job, controller, kind) (trimtab_resources{job=~".*trimtab.*", state="not_ready"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} is not ready."

      - alert: TrimtabResourcesStuck
        expr: |
          max by (namespace, job, controller, kind, state) (
            trimtab_resources{job=~".*trimtab.*", state=~"pending|deleting"}
          ) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} stays {{ $labels.state }}."

      - alert: TrimtabReconcileErrors
        expr: |
          sum by (namespace, job, controller) (rate(controller_runtime_reconcile_errors_total{job=~".*trimtab.*"}[5m]))
            / sum by (namespace, job, controller) (rate(controller_runtime_reconcile_total{job=~".*trimtab.*"}[5m]))
            > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over a quarter of the reconciles of {{ $labels.controller }} fail."

      - alert: TrimtabPanics
        expr: |
          sum by (namespace, job) (increase(controller_runtime_reconcile_panics_total{job=~".*trimtab.*"}[15m])) > 0
            or sum by (namespace, job) (increase(trimtab_informer_handler_panics_total{job=~".*trimtab.*"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A reconcile or an event handler has panicked.

      - alert: TrimtabQueueStalled
        expr: |
          sum by (namespace, job, instance, controller) (workqueue_depth{job=~".*trimtab.*"}) > 0
            and sum by (namespace, job, instance, controller) (
              rate(controller_runtime_reconcile_total{job=~".*trimtab.*"}[5m])
            ) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Work waits for {{ $labels.controller }}, and no reconcile ends."

      - alert: TrimtabRunStuck
        expr: |
          max by (namespace, job, controller) (workqueue_longest_running_processor_seconds{job=~".*trimtab.*"}) > 900
        labels: {severity: warning}
        annotations:
          summary: "A reconcile of {{ $labels.controller }} has lasted over 15 minutes."

      # 403, 404, 409 and 429 are also the ordinary answers of admission, absent kinds, races and disruption budgets.
      - alert: TrimtabApiErrors
        expr: |
          sum by (namespace, job, instance) (
            rate(rest_client_requests_total{job=~".*trimtab.*", code=~"401|5..|<error>"}[5m])
          ) / sum by (namespace, job, instance) (rate(rest_client_requests_total{job=~".*trimtab.*"}[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a quarter of the requests from {{ $labels.instance }} to the API server fail."
