# Prometheus alerts for any CCM built on instances/ccm. Name this file in Prometheus' rule_files, or
# make it the spec of a PrometheusRule. Only a CCM with several parts has the label "part".
groups:
- name: instancekit
  rules:
  # The first two fire well within deletion.blindHold, which is 30 minutes by default.
  - alert: CCMCannotSeeServers
    expr: sum by (job, part, reason) (instancekit_nodes_held{reason=~"NoWitness|KubeletReporting"}) > 0
    for: 10m
    labels: {severity: critical}
    annotations:
      summary: The CCM cannot see its servers. Check its credentials, project and region.

  - alert: CCMContradictedByKubelet
    expr: sum by (job, part) (instancekit_nodes_held{reason="Contradicted"}) > 0
    for: 10m
    labels: {severity: critical}
    annotations:
      summary: A kubelet has reported while its server was missing. Run explain before its Node is deleted.

  - alert: CCMCloudAPIFailing
    expr: sum by (job, part) (rate(instancekit_requests_total{result=~"error|timeout|throttled"}[10m])) > 0
    for: 20m
    labels: {severity: warning}
    annotations:
      summary: Requests to the cloud keep failing. The CCM's log has the errors.

  - alert: CCMNodeStuck
    expr: |
      sum by (job, part, reason) (
        rate(instancekit_decisions_total{reason=~"AmbiguousMatch|Unmatched|MalformedProviderID|MetadataFailed"}[20m])
      ) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: A node is stuck. Run explain for its name and the remedy.

  - alert: CCMSkippingRecords
    expr: sum by (job, part) (rate(instancekit_skipped_records_total[20m])) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: The cloud keeps sending server records that the CCM cannot read. Run validate to see them.
