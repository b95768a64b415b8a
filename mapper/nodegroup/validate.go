package nodegroup

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	nodeutil "k8s.io/component-helpers/node/util"

	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// Validate compares a cluster with its layout. It is a pure function: m supplies only the
// rules that map a node to a server. servers must be a complete list, from
// [mapper.Mapper.All]. With no groups in the layout, every live server needs a Node.
func Validate[S any](m *mapper.Mapper[S], l Layout, servers []mapper.Server[S], nodes []*v1.Node) Report {
	v := audit{
		layout: l, groups: map[string]*tally{}, claims: make(map[string]*claim, len(servers)),
		Report: Report{Groups: []GroupStatus{}, Nodes: make([]NodeStatus, 0, len(nodes)), Failures: []Finding{}, Warnings: []Finding{}},
	}
	if err := l.Validate(); err != nil {
		v.fail(KindGroup, "", err.Error())
	}
	for _, g := range l.Groups {
		v.groups[g.Name] = &tally{Group: g}
	}
	for _, member := range Members(l, servers) {
		v.claims[member.ID.Key()] = &claim{Member: member}
	}
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(node *v1.Node) bool { return node == nil })
	found, errs := m.ForNodesAmong(nodes, servers)
	for i, node := range nodes {
		v.checkNode(node, v.claims[found[i].ID.Key()], errs[i])
	}
	for _, c := range v.claims {
		v.checkServer(c)
	}
	for _, t := range v.groups {
		v.checkGroup(t)
	}
	v.sort()
	return v.Report
}

// An audit is a validation under way.
type audit struct {
	Report
	layout Layout
	groups map[string]*tally // by name
	claims map[string]*claim // by ID key
}

// A tally is a group and its counts.
type tally struct {
	Group
	members, ready int
}

// A claim is a server and the Nodes that say that they run on it.
type claim struct {
	Member
	nodes []string
	ready bool
}

// checkNode takes the node's server, or why it has none.
func (v *audit) checkNode(node *v1.Node, server *claim, err error) {
	problem := unready(node)
	status := NodeStatus{Name: node.Name, ProviderID: node.Spec.ProviderID, Ready: problem == ""}
	if err == nil {
		server.nodes, server.ready = append(server.nodes, node.Name), server.ready || status.Ready
		status.Group, status.ProviderID = server.Group, cmp.Or(status.ProviderID, server.ID.String())
		if t := v.groups[server.Group]; t != nil {
			status.Role = t.Role
		}
	}
	v.Nodes = append(v.Nodes, status)

	unclaimed := errors.Is(err, mapper.ErrNotFound) && node.Spec.ProviderID == "" && !mapper.Uninitialized(node)
	if unclaimed || errors.Is(err, providerid.ErrForeign) || v.layout.Exclude != nil && v.layout.Exclude(node) {
		if problem != "" {
			v.warn(KindNode, node.Name, fmt.Sprintf("node %q, which is not ours, is not ready: %s", node.Name, problem))
		}
		return
	}
	if problem != "" {
		v.fail(KindNode, node.Name, fmt.Sprintf("node %q is not ready: %s", node.Name, problem))
	}
	switch {
	case errors.Is(err, mapper.ErrNotFound):
		v.warn(KindNode, node.Name, fmt.Sprintf("node %q has no server: %v; check that the server exists and has the cluster's tags", node.Name, err))
	case err != nil:
		v.warn(KindNode, node.Name, fmt.Sprintf("node %q has no server: %v", node.Name, err))
	case server.State == mapper.StateTerminated:
		v.warn(KindNode, node.Name, fmt.Sprintf("node %q has no server: %s is terminated; wait for the CCM to delete the Node", node.Name, server.ID))
	case mapper.Uninitialized(node):
		v.warn(KindNode, node.Name, fmt.Sprintf("node %q is not initialized, so most pods cannot run on it; check that the CCM runs, and the Node's events", node.Name))
	}
}

// unready says why a node cannot work, or is empty.
func unready(node *v1.Node) string {
	_, ready := nodeutil.GetNodeCondition(&node.Status, v1.NodeReady)
	_, network := nodeutil.GetNodeCondition(&node.Status, v1.NodeNetworkUnavailable)
	switch {
	case ready == nil:
		return "it has no Ready condition; check its kubelet"
	case ready.Status != v1.ConditionTrue:
		return fmt.Sprintf("Ready is %s; check its server and its kubelet", ready.Status)
	case network != nil && network.Status == v1.ConditionTrue:
		return "NetworkUnavailable is True; check its routes and the network plugin"
	default:
		return ""
	}
}

func (v *audit) checkServer(c *claim) {
	id := c.ID.String()
	if slices.Sort(c.nodes); len(c.nodes) > 1 {
		for _, name := range c.nodes {
			v.fail(KindNode, name, fmt.Sprintf("%d Nodes claim server %s, among them %q and %q; delete the stale ones", len(c.nodes), id, c.nodes[0], c.nodes[1]))
		}
	}
	if c.State.Ending() {
		return
	}
	t, joined := v.groups[c.Group], len(c.nodes) > 0
	server := func() string { return fmt.Sprintf("server %q (%s)", c.Name, id) }
	switch {
	case t != nil, c.Detached:
	case c.Group != "":
		v.warn(KindServer, id, fmt.Sprintf("%s is in the group %q, which is not declared; declare it, or correct the tag %q", server(), c.Group, v.layout.Tag))
	case v.layout.Tag != "":
		v.warn(KindServer, id, fmt.Sprintf("%s is in no group; give it the tag %q", server(), v.layout.Tag))
	case len(v.groups) > 0:
		v.warn(KindServer, id, server()+" is in none of the groups; check that it belongs to the cluster")
	}
	if c.OutOfDate {
		v.warn(KindServer, id, fmt.Sprintf("%s has the revision %q, and its group %q has %q; replace the server", server(), c.Tags[v.layout.RevisionTag], c.Group, t.Revision))
	}
	switch {
	case c.Detached:
	case t != nil:
		if t.members++; c.ready {
			t.ready++
		}
		if !joined && t.needsNodes() {
			v.fail(KindServer, id, fmt.Sprintf("%s of group %q has no Node, and its state is %s; check its kubelet", server(), c.Group, c.State))
		}
	case len(v.groups) == 0 && !joined:
		v.fail(KindServer, id, fmt.Sprintf("%s has no Node, and its state is %s; check its kubelet, or set the option clusterTags if it is not the cluster's", server(), c.State))
	}
}

func (v *audit) checkGroup(t *tally) {
	status := GroupStatus{Name: t.Name, Role: t.Role, Min: t.Min, Target: t.Target, Members: t.members, Ready: t.ready}
	if t.Max != NoMax {
		status.Max = &t.Max
	}
	v.Groups = append(v.Groups, status)
	if t.Err != nil {
		v.fail(KindGroup, t.Name, fmt.Sprintf("group %q is not valid: %v", t.Name, t.Err))
	}
	if t.members < t.Target {
		v.fail(KindGroup, t.Name, fmt.Sprintf("group %q has %s, and its target is %d; check that the servers exist and have the cluster's tags", t.Name, members(t.members), t.Target))
	}
	// Max 0 also stands for a group that nobody scales, and then the target is its size.
	if t.members > t.Max && (t.Max > 0 || t.members > t.Target) {
		v.warn(KindGroup, t.Name, fmt.Sprintf("group %q has %s, and its max is %d; remove servers, or raise max", t.Name, members(t.members), t.Max))
	}
}
