apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kube-system
resources:
- rbac.yaml
- deployment.yaml
images:
- name: example-ccm
  newName: example-ccm   # where you pushed the image
  newTag: latest
configMapGenerator:
- name: example-ccm
  files: [config.yaml, servers.yaml]
  # A new inventory must reach the running pods: a restart starts the deletion waits again.
  options: {disableNameSuffixHash: true}
