// Package simulation has only tests. They run random schedules of changes and faults under
// Kubernetes' own controllers, with a model of kubelets and of kube-controller-manager. Each
// schedule runs once with a plain adapter and once with ours. docs/simulation.md has the results.
//
// A seed is drawn into a schedule (draw*_test.go), and a world plays it. The world knows the
// truth, so it sees wrong deletions and bindings. It also times each duty of the CCM
// (duty_test.go) while no excuse applies (excuse_test.go), and the times of the two runs are
// compared (isolation_test.go).
//
// The schedules stay outside the risks that docs/deletion.md admits. Each limit that serves
// this has a comment that starts with "Exclusion".
package simulation
