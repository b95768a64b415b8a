# Prometheus alerts for any CCM built on instances/ccm. Name this file in Prometheus' rule_files, or
# make it the spec of a PrometheusRule. Only a CCM with several parts has the label "part".
groups:
- name: instancekit
  rules:
  # Put the name of your scrape job here.
  - alert: CCMDown
    expr: absent(leader_election_master_status{job="example-ccm"} == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No replica of the CCM leads, or none can be scraped. New nodes cannot join. Check its pods.

  # A kubelet counts as reporting for a minute after its server is deleted. So while Nodes are being
  # deleted, some may be held for that reason all the time.
  - alert: CCMCannotSeeServers
    expr: |
      sum by (job, part, reason) (instancekit_nodes_held{reason="KubeletReporting"}) > 0
      unless on (job, part) rate(instancekit_decisions_total{verdict="gone"}[5m]) > 0
    for: 10m
    labels: {severity: critical}
    annotations:
      summary: Kubelets report, and the CCM cannot see their servers. Run kubectl describe node for the remedy.

  # This fires well within deletion.blindHold, which is 30 minutes by default.
  - alert: CCMContradictedByKubelet
    expr: sum by (job, part) (instancekit_nodes_held{reason="Contradicted"}) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: A missing server may be alive. kubectl describe node says when its Node is deleted.

  # The Nodes of a zone that was emptied are gone before this fires. Keep "for" above deletion.blindHold.
  - alert: CCMHoldsNodes
    expr: |
      sum by (job, part, reason) (
        instancekit_nodes_held{reason=~"NoWitness|KubeletReporting|NodesNotSynced"}
      ) > 0
    for: 45m
    labels: {severity: warning}
    annotations:
      summary: Nodes without a server have outlasted every wait. Run kubectl describe node for the remedy.

  - alert: CCMNodeTakenOver
    expr: sum by (job, part) (instancekit_nodes_held{reason="TakenOver"}) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: A new server runs an old Node, with a dead provider ID. Delete the Node, and restart its kubelet.

  - alert: CCMNodeLeftUninitialized
    expr: sum by (job, part, reason) (rate(instancekit_unmanaged_joins_total[20m])) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: A node waits for a CCM, and this one leaves it alone. Check its --provider-id, and excludeSelector.

  - alert: CCMCloudAPIFailing
    expr: sum by (job, part) (rate(instancekit_requests_total{result=~"error|timeout|throttled"}[10m])) > 0
    for: 20m
    labels: {severity: warning}
    annotations:
      summary: Requests to the cloud keep failing. The CCM's log has the errors.

  - alert: CCMNodeStuck
    expr: |
      sum by (job, part, reason) (
        rate(instancekit_decisions_total{
          reason=~"AmbiguousMatch|Unmatched|MalformedProviderID|MetadataFailed|ServerInUse"
        }[20m])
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
