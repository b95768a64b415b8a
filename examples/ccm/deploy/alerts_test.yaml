# "make lint" runs this with "promtool test rules". Each alert waits, fires and clears, and ignores
# the series that are healthy or fail only once. There is a sample each minute.
rule_files: [alerts.yaml]
tests:
- interval: 1m
  input_series:
  - series: instancekit_nodes_held{reason="NoWitness"}
    values: 1+0x20 0+0x20
  - series: instancekit_nodes_held{reason="KubeletReporting",part="metal"}
    values: 1+0x20 0+0x20
  - series: instancekit_nodes_held{reason="DeletionOff"}
    values: 1+0x40
  alert_rule_test:
  - {eval_time: 9m, alertname: CCMCannotSeeServers, exp_alerts: []}
  - eval_time: 11m
    alertname: CCMCannotSeeServers
    exp_alerts:
    - exp_labels: {severity: critical, reason: NoWitness}
      exp_annotations: &CCMCannotSeeServers
        summary: The CCM cannot see its servers. Check its credentials, project and region.
    - exp_labels: {severity: critical, reason: KubeletReporting, part: metal}
      exp_annotations: *CCMCannotSeeServers
  - {eval_time: 22m, alertname: CCMCannotSeeServers, exp_alerts: []}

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
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: A kubelet has reported while its server was missing. Run explain before its Node is deleted.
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
