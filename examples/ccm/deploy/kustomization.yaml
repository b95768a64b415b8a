apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kube-system
resources:
- rbac.yaml
- deployment.yaml
- metrics-rbac.yaml
images:
- name: example-ccm
  newName: example-ccm   # where you pushed the image
  newTag: latest
configMapGenerator:
- name: example-ccm
  files: [config.yaml, servers.yaml]
  # A new inventory reaches the running pods, without a restart.
  options: {disableNameSuffixHash: true}
