# "make lint" runs this with "promtool test rules". Each alert waits, fires and clears, and ignores
# the series that are healthy or fail only once. There is a sample each minute.
rule_files: [alerts.yaml]
tests:
- interval: 1m
  input_series:
  - series: leader_election_master_status{job="example-ccm",instance="leader"}
    values: 1+0x10 stale _x18 1+0x10
  - series: leader_election_master_status{job="example-ccm",instance="standby"}
    values: 0+0x18 stale
  - series: leader_election_master_status{job="kube-scheduler"}
    values: 1+0x40
  alert_rule_test:
  - {eval_time: 14m, alertname: CCMDown, exp_alerts: []}
  - eval_time: 17m   # One replica runs, and does not lead.
    alertname: CCMDown
    exp_alerts: &CCMDown
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: No replica of the CCM leads, or none can be scraped. New nodes cannot join. Check its pods.
  - {eval_time: 28m, alertname: CCMDown, exp_alerts: *CCMDown}   # None runs.
  - {eval_time: 32m, alertname: CCMDown, exp_alerts: []}

# Planned deletions: a zone is emptied, and a large pool is replaced one server after the other.
- interval: 1m
  input_series:
  - series: instancekit_nodes_held{reason="NoWitness",part="emptied"}
    values: 15+0x35 0+0x20
  - series: instancekit_nodes_held{reason="KubeletReporting",part="replaced"}
    values: 1+0x30 0+0x20
  - series: instancekit_decisions_total{verdict="gone",reason="ServerNotFound",part="replaced"}
    values: 0+1x30 30+0x20
  alert_rule_test:
  - {eval_time: 30m, alertname: CCMCannotSeeServers, exp_alerts: []}
  - {eval_time: 35m, alertname: CCMHoldsNodes, exp_alerts: []}

- interval: 1m
  input_series:
  - series: instancekit_nodes_held{reason="KubeletReporting",part="metal"}
    values: 1+0x20 0+0x20
  - series: instancekit_nodes_held{reason="NoWitness"}
    values: 1+0x50 0+0x20
  - series: instancekit_nodes_held{reason="TakenOver"}
    values: 1+0x20 0+0x20
  - series: instancekit_nodes_held{reason="DeletionOff"}
    values: 1+0x60
  alert_rule_test:
  - {eval_time: 9m, alertname: CCMCannotSeeServers, exp_alerts: []}
  - eval_time: 11m
    alertname: CCMCannotSeeServers
    exp_alerts:
    - exp_labels: {severity: critical, reason: KubeletReporting, part: metal}
      exp_annotations:
        summary: Kubelets report, and the CCM cannot see their servers. Run kubectl describe node for the remedy.
  - {eval_time: 22m, alertname: CCMCannotSeeServers, exp_alerts: []}
  - {eval_time: 9m, alertname: CCMNodeTakenOver, exp_alerts: []}
  - eval_time: 11m
    alertname: CCMNodeTakenOver
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: A new server runs an old Node, with a dead provider ID. Delete the Node, and restart its kubelet.
  - {eval_time: 22m, alertname: CCMNodeTakenOver, exp_alerts: []}
  - eval_time: 46m
    alertname: CCMHoldsNodes
    exp_alerts:
    - exp_labels: {severity: warning, reason: NoWitness}
      exp_annotations:
        summary: Nodes without a server have outlasted every wait. Run kubectl describe node for the remedy.
  - {eval_time: 52m, alertname: CCMHoldsNodes, exp_alerts: []}

- interval: 1m
  input_series:
  - series: instancekit_unmanaged_joins_total{reason="ForeignProviderID"}
    values: 0+1x40 40+0x40
  - series: instancekit_unmanaged_joins_total{reason="ForeignProviderID",part="once"}
    values: 0 1+0x80
  alert_rule_test:
  - {eval_time: 29m, alertname: CCMNodeLeftUninitialized, exp_alerts: []}
  - eval_time: 32m
    alertname: CCMNodeLeftUninitialized
    exp_alerts:
    - exp_labels: {severity: warning, reason: ForeignProviderID}
      exp_annotations:
        summary: A node waits for a CCM, and this one leaves it alone. Check its --provider-id, and excludeSelector.
  - {eval_time: 65m, alertname: CCMNodeLeftUninitialized, exp_alerts: []}

- interval: 1m
  input_series:
  - series: instancekit_nodes_held{reason="Contradicted"}
    values: 1+0x20 0+0x20
  - series: instancekit_nodes_held{reason="ConfirmingAbsence"}
    values: 1+0x40
  alert_rule_test:
  - {eval_time: 9m, alertname: CCMContradictedByKubelet, exp_alerts: []}
  - eval_time: 11m
    alertname: CCMContradictedByKubelet
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: A missing server may be alive. kubectl describe node says when its Node is deleted.
  - {eval_time: 22m, alertname: CCMContradictedByKubelet, exp_alerts: []}

- interval: 1m
  input_series:
  - series: instancekit_requests_total{result="error"}
    values: 0+1x40 40+0x40
  - series: instancekit_requests_total{result="timeout",part="cloud"}
    values: 0+1x40 40+0x40
  - series: instancekit_requests_total{result="throttled",part="metal"}
    values: 0+1x40 40+0x40
  - series: instancekit_requests_total{result="error",part="once"}
    values: 0 1+0x80
  - series: instancekit_requests_total{result="not_found"}
    values: 0+1x80
  - series: instancekit_requests_total{result="ok"}
    values: 0+1x80
  alert_rule_test:
  - {eval_time: 19m, alertname: CCMCloudAPIFailing, exp_alerts: []}
  - eval_time: 22m
    alertname: CCMCloudAPIFailing
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: &CCMCloudAPIFailing
        summary: Requests to the cloud keep failing. The CCM's log has the errors.
    - exp_labels: {severity: warning, part: cloud}
      exp_annotations: *CCMCloudAPIFailing
    - exp_labels: {severity: warning, part: metal}
      exp_annotations: *CCMCloudAPIFailing
  - {eval_time: 55m, alertname: CCMCloudAPIFailing, exp_alerts: []}

- interval: 1m
  input_series:
  - series: instancekit_decisions_total{reason="AmbiguousMatch"}
    values: 0+1x40 40+0x40
  - series: instancekit_decisions_total{reason="Unmatched"}
    values: 0+1x40 40+0x40
  - series: instancekit_decisions_total{reason="MalformedProviderID"}
    values: 0+1x40 40+0x40
  - series: instancekit_decisions_total{reason="MetadataFailed"}
    values: 0+1x40 40+0x40
  - series: instancekit_decisions_total{reason="ServerInUse"}
    values: 0+1x40 40+0x40
  - series: instancekit_decisions_total{reason="Unmatched",part="once"}
    values: 0 1+0x80
  - series: instancekit_decisions_total{reason="ServerFound"}
    values: 0+1x80
  alert_rule_test:
  - {eval_time: 29m, alertname: CCMNodeStuck, exp_alerts: []}
  - eval_time: 32m
    alertname: CCMNodeStuck
    exp_alerts:
    - exp_labels: {severity: warning, reason: AmbiguousMatch}
      exp_annotations: &CCMNodeStuck
        summary: A node is stuck. Run explain for its name and the remedy.
    - exp_labels: {severity: warning, reason: Unmatched}
      exp_annotations: *CCMNodeStuck
    - exp_labels: {severity: warning, reason: MalformedProviderID}
      exp_annotations: *CCMNodeStuck
    - exp_labels: {severity: warning, reason: MetadataFailed}
      exp_annotations: *CCMNodeStuck
    - exp_labels: {severity: warning, reason: ServerInUse}
      exp_annotations: *CCMNodeStuck
  - {eval_time: 65m, alertname: CCMNodeStuck, exp_alerts: []}

- interval: 1m
  input_series:
  - series: instancekit_skipped_records_total{operation="list"}
    values: 0+1x40 40+0x40
  - series: instancekit_skipped_records_total{operation="list",part="once"}
    values: 0 1+0x80
  alert_rule_test:
  - {eval_time: 29m, alertname: CCMSkippingRecords, exp_alerts: []}
  - eval_time: 32m
    alertname: CCMSkippingRecords
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: The cloud keeps sending server records that the CCM cannot read. Run validate to see them.
  - {eval_time: 65m, alertname: CCMSkippingRecords, exp_alerts: []}
