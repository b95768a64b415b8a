// Package simulation has only tests. They run random schedules of changes and faults under
// Kubernetes' own controllers, with a model of kubelets and of kube-controller-manager, and
// check the outcome against the model's truth. docs/deletion.md has the results.
package simulation
