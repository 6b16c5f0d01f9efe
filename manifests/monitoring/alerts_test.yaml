# For `promtool test rules`. Each test has a series that must fire and one that must not.
rule_files: [../helm/trimtab/files/alerts.yaml]
tests:
  - name: losing one replica warns, and losing both is critical
    interval: 1m
    input_series:
      - {series: 'up{job="trimtab", instance="a"}', values: 0x40}
      - {series: 'up{job="trimtab", instance="b"}', values: 1x20 0x20}
      - {series: 'up{job="other", instance="c"}', values: 1x40}
      - {series: 'up{job="other", instance="d"}', values: 0x40}
    promql_expr_test:
      - &firing
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{alertname="TrimtabReplicaDown", instance="a"}', value: 1}]
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 27m
        exp_samples:
          - {labels: '{alertname="TrimtabReplicaDown", instance="a"}', value: 1}
          - {labels: '{alertname="TrimtabDown"}', value: 1}

  - name: three restarts fire, and one does not
    interval: 1m
    input_series:
      - &up {series: 'up{job="trimtab"}', values: 1x40}
      - {series: 'process_start_time_seconds{job="trimtab", instance="a"}', values: 1x5 2x5 3x5 4x5}
      - {series: 'process_start_time_seconds{job="trimtab", instance="b"}', values: 1x5 2x20}
    promql_expr_test:
      - <<: *firing
        exp_samples: [{labels: '{alertname="TrimtabRestarting", instance="a"}', value: 1}]

  - name: a standby is no fault while another replica leads
    interval: 1m
    input_series:
      - *up
      - {series: 'leader_election_master_status{job="trimtab", instance="a"}', values: 0x40}
      - {series: 'leader_election_master_status{job="trimtab", instance="b"}', values: 1x20 0x20}
    promql_expr_test:
      - <<: *firing
        exp_samples: []
      - <<: *firing
        eval_time: 27m
        exp_samples: [{labels: '{alertname="TrimtabNoLeader"}', value: 1}]

  - name: a quiet watch that is renewed every ten minutes is not stale
    interval: 1m
    input_series:
      - *up
      - {series: 'trimtab_informer_silence_seconds{job="trimtab", instance="a"}', values: 0+60x20}
      - {series: 'trimtab_informer_silence_seconds{job="trimtab", instance="b"}', values: 0+60x9 5+60x10}
    promql_expr_test:
      - <<: *firing
        exp_samples: [{labels: '{alertname="TrimtabCacheStale", instance="a"}', value: 1}]

  - name: a cache that stays stale fires, and one that is soon listed again does not
    interval: 1m
    input_series:
      - *up
      - {series: 'trimtab_informer_stale{job="trimtab", instance="a"}', values: 0x10 1x20}
      - {series: 'trimtab_informer_stale{job="trimtab", instance="b"}', values: 0x18 1x2 0x10}
    promql_expr_test:
      - <<: *firing
        exp_samples: [{labels: '{alertname="TrimtabControllersWaiting", instance="a"}', value: 1}]

  - name: what two replicas see fires once, and ready, paused or passing states never
    interval: 1m
    input_series:
      - *up
      - {series: 'trimtab_resources{job="trimtab", instance="a", kind="A", state="not_ready"}', values: 1x40}
      - {series: 'trimtab_resources{job="trimtab", instance="b", kind="A", state="not_ready"}', values: 1x40}
      - {series: 'trimtab_resources{job="trimtab", kind="B", state="pending"}', values: 1x40}
      - {series: 'trimtab_resources{job="trimtab", kind="C", state="deleting"}', values: 1x40}
      - {series: 'trimtab_resources{job="trimtab", kind="D", state="paused"}', values: 1x40}
      - {series: 'trimtab_resources{job="trimtab", kind="D", state="ready"}', values: 1x40}
      - {series: 'trimtab_resources{job="trimtab", kind="D", state="not_ready"}', values: 0x30 1x10}
      - {series: 'trimtab_informer_undecodable_objects{job="trimtab", instance="a", resource="nodes"}', values: 1x40}
      - {series: 'trimtab_informer_undecodable_objects{job="trimtab", instance="b", resource="nodes"}', values: 1x40}
      - {series: 'trimtab_informer_undecodable_objects{job="trimtab", resource="services"}', values: 0x40}
    promql_expr_test:
      - expr: count by (alertname, kind, resource) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="TrimtabResourcesNotReady", kind="A"}', value: 1}
          - {labels: '{alertname="TrimtabResourcesStuck", kind="B"}', value: 1}
          - {labels: '{alertname="TrimtabResourcesStuck", kind="C"}', value: 1}
          - {labels: '{alertname="TrimtabUndecodableObjects", resource="nodes"}', value: 1}

  - name: half of the reconciles failing fires, and a tenth does not
    interval: 1m
    input_series:
      - *up
      - {series: 'controller_runtime_reconcile_total{job="trimtab", controller="a"}', values: 0+10x20}
      - {series: 'controller_runtime_reconcile_errors_total{job="trimtab", controller="a"}', values: 0+5x20}
      - {series: 'controller_runtime_reconcile_total{job="trimtab", controller="b"}', values: 0+10x20}
      - {series: 'controller_runtime_reconcile_errors_total{job="trimtab", controller="b"}', values: 0+1x20}
    promql_expr_test:
      - &by-controller
        expr: count by (alertname, controller) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{alertname="TrimtabReconcileErrors", controller="a"}', value: 1}]

  - name: a new panic of either kind fires, and an old one does not
    interval: 1m
    input_series:
      - *up
      - {series: 'controller_runtime_reconcile_panics_total{job="trimtab", namespace="a"}', values: 0x15 1x5}
      - {series: 'trimtab_informer_handler_panics_total{job="trimtab", namespace="b"}', values: 0x15 1x5}
      - {series: 'controller_runtime_reconcile_panics_total{job="trimtab", namespace="c"}', values: 0 1x20}
    promql_expr_test:
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="TrimtabPanics", namespace="a"}', value: 1}
          - {labels: '{alertname="TrimtabPanics", namespace="b"}', value: 1}

  - name: a queue is stalled only while work waits and no reconcile ends
    interval: 1m
    input_series:
      - *up
      - {series: 'workqueue_depth{job="trimtab", instance="stalled"}', values: 3x20}
      - {series: 'controller_runtime_reconcile_total{job="trimtab", instance="stalled"}', values: 7x20}
      - {series: 'workqueue_depth{job="trimtab", instance="busy"}', values: 3x20}
      - {series: 'controller_runtime_reconcile_total{job="trimtab", instance="busy"}', values: 0+1x20}
      - {series: 'workqueue_depth{job="trimtab", instance="standby"}', values: 0x20}
      - {series: 'controller_runtime_reconcile_total{job="trimtab", instance="standby"}', values: 0x20}
    promql_expr_test:
      - <<: *firing
        exp_samples: [{labels: '{alertname="TrimtabQueueStalled", instance="stalled"}', value: 1}]

  - name: a reconcile of twenty minutes fires, and one of ten does not
    interval: 1m
    input_series:
      - *up
      - {series: 'workqueue_longest_running_processor_seconds{job="trimtab", controller="a"}', values: 0+60x20}
      - {series: 'workqueue_longest_running_processor_seconds{job="trimtab", controller="b"}', values: 0x9 0+60x10}
    promql_expr_test:
      - <<: *by-controller
        exp_samples: [{labels: '{alertname="TrimtabRunStuck", controller="a"}', value: 1}]

  - name: server errors and lost connections fire, and absent kinds do not
    interval: 1m
    input_series:
      - *up
      - {series: 'rest_client_requests_total{job="trimtab", instance="a", code="200"}', values: 0+4x20}
      - {series: 'rest_client_requests_total{job="trimtab", instance="a", code="503"}', values: 0+1x20}
      - {series: 'rest_client_requests_total{job="trimtab", instance="a", code="<error>"}', values: 0+1x20}
      - {series: 'rest_client_requests_total{job="trimtab", instance="b", code="404"}', values: 0+9x20}
    promql_expr_test:
      - <<: *firing
        exp_samples: [{labels: '{alertname="TrimtabApiErrors", instance="a"}', value: 1}]
