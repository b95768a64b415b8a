package nodegroup

import (
	"cmp"
	"fmt"
	"slices"
)

// Report is the result of [Validate]. Its lists are sorted, and never nil. Its JSON is that of
// a CCM's validate command. Failures make the cluster unhealthy, and warnings do not.
type Report struct {
	Groups   []GroupStatus `json:"groups"`
	Nodes    []NodeStatus  `json:"nodes"` // includes those that are not ours
	Failures []Finding     `json:"failures"`
	Warnings []Finding     `json:"warnings"`
}

// Healthy reports whether nothing failed.
func (r Report) Healthy() bool { return len(r.Failures) == 0 }

// GroupStatus is a group as declared, and as it is.
type GroupStatus struct {
	Name   string `json:"name"`
	Role   string `json:"role"`
	Min    int    `json:"min"`
	Max    *int   `json:"max"` // nil for [NoMax]
	Target int    `json:"target"`
	// Members leaves out detached, terminating and terminated servers, and stopped ones without a Node.
	Members int `json:"members"`
	// Ready counts the members that have a ready Node.
	Ready int `json:"ready"`
}

// NodeStatus is a Node and its server. What is not known is empty.
type NodeStatus struct {
	Name       string `json:"name"`
	Group      string `json:"group"`      // the group of its server
	Role       string `json:"role"`       // the role of that group
	ProviderID string `json:"providerID"` // the one that the Node has
	// Ready says that Ready is True, and NetworkUnavailable is not.
	Ready bool `json:"ready"`
	// Part is the part that it belongs to, if [ValidateParts] was given several.
	Part string `json:"part,omitempty"`
}

// Finding is a failure or a warning.
type Finding struct {
	Kind Kind `json:"kind"`
	// Name is a group's name, a server's provider ID, or a Node's name.
	Name string `json:"name"`
	// Message says what is wrong, and what to do.
	Message string `json:"message"`
	// Part is that of the server or Node, if [ValidateParts] was given several.
	Part string `json:"part,omitempty"`
}

// Kind is what a finding is about.
type Kind string

// The things that a finding can be about.
const (
	KindGroup  Kind = "Group"
	KindServer Kind = "Server"
	KindNode   Kind = "Node"
)

func (r *Report) fail(kind Kind, name, message string) {
	r.Failures = append(r.Failures, Finding{Kind: kind, Name: name, Message: message})
}

func (r *Report) warn(kind Kind, name, message string) {
	r.Warnings = append(r.Warnings, Finding{Kind: kind, Name: name, Message: message})
}

func (r *Report) sort() {
	slices.SortFunc(r.Groups, func(a, b GroupStatus) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(r.Nodes, func(a, b NodeStatus) int { return cmp.Compare(a.Name, b.Name) })
	for _, findings := range [][]Finding{r.Failures, r.Warnings} {
		slices.SortFunc(findings, func(a, b Finding) int {
			return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Message, b.Message))
		})
	}
}

func members(n int) string {
	if n == 1 {
		return "1 member"
	}
	return fmt.Sprintf("%d members", n)
}
