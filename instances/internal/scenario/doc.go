// Package scenario has only tests. Each tells one story of a cloud and a cluster, under Kubernetes'
// own controllers and with kubelets, and uses only what the library exports.
//
// A story runs with the default options, and most run again with reuse off. The API tells the truth
// unless a story hides a server: then it answers not-found for a live one.
//
// "In time" means at most 40 seconds later than under a plain adapter to initialize or taint a node,
// and 120 seconds later to delete one. Where the plain adapter's time is not evident, the story is
// first run with one (plain_test.go).
package scenario
