// Package e2e runs the built CCMs against a real kube-apiserver and etcd. "make test" gets
// those, and passes their folder in KUBEBUILDER_ASSETS.
//
// These are separate processes, so time is real here: the tests shorten the CCM's waits, and
// poll for results.
package e2e
