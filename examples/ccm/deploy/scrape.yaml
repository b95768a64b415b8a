# A job for a Prometheus that runs in the cluster. Its service account needs the right to watch the pods
# of kube-system, and the role in metrics-rbac.yaml.
scrape_configs:
- job_name: example-ccm
  scheme: https
  authorization: {credentials_file: /var/run/secrets/kubernetes.io/serviceaccount/token}
  # The CCM signs its own certificate, unless you give it --tls-cert-file.
  tls_config: {insecure_skip_verify: true}
  kubernetes_sd_configs:
  - role: pod
    namespaces: {names: [kube-system]}
    selectors: [{role: pod, label: app.kubernetes.io/name=example-ccm}]
