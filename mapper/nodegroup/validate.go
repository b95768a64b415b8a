package nodegroup

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	nodeutil "k8s.io/component-helpers/node/util"

	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// Validate compares a cluster with its layout. It is a pure function: m supplies only the
// rules that map a node to a server. servers must be a complete list, from
// [mapper.Mapper.All]. With no groups in the layout, every live server needs a Node.
func Validate[S any](m *mapper.Mapper[S], l Layout, servers []mapper.Server[S], nodes []*v1.Node) Report {
	return ValidateParts(l, []Listing{NewListing("", m, servers, nil)}, nodes)
}

func newValidator(l Layout) *validator {
	v := &validator{
		layout:  l,
		named:   map[string]*v1.Node{},
		groups:  map[string]*groupCount{},
		servers: map[string]*serverNodes{},
		Report: Report{
			Groups:   []GroupStatus{},
			Nodes:    []NodeStatus{},
			Failures: []Finding{},
			Warnings: []Finding{},
		},
	}
	if err := l.Validate(); err != nil {
		v.fail(KindGroup, "", err.Error())
	}
	for _, g := range l.Groups {
		v.groups[g.Name] = &groupCount{Group: g}
	}
	return v
}

// finish checks the servers and the groups, once every node has been checked.
func (v *validator) finish() Report {
	for _, server := range v.servers {
		v.checkServer(server)
	}
	for _, group := range v.groups {
		v.checkGroup(group)
	}
	if v.Healthy() && v.matched == 0 {
		// The wrong credentials, tags or cluster leave nothing to find fault with.
		v.fail(KindServer, "", fmt.Sprintf("no Node runs on a server that was listed (Nodes: %d, servers: %d); "+
			"check the credentials, the project and region, the option clusterTags, and the Nodes' provider IDs",
			len(v.Nodes), len(v.servers)))
	}

	v.sort()
	return v.Report
}

// A validator collects the report of one call of [Validate].
type validator struct {
	Report
	layout  Layout
	named   map[string]*v1.Node     // the Nodes that have a provider ID, by name
	groups  map[string]*groupCount  // by name
	servers map[string]*serverNodes // by serverKey
	matched int                     // how many Nodes of ours have a server
}

// A groupCount is a group, and how many members and ready members it has.
type groupCount struct {
	Group
	members, ready int
}

// A serverNodes is a server, and the Nodes that say that they run on it.
type serverNodes struct {
	Member
	nodes []string
	ready bool // whether one of them is ready
	// spellings are those of its ID among the [Group.Spellings].
	spellings []string
}

// checkNode reports on a node. It has a server if err is nil, and otherwise err says why not.
func (v *validator) checkNode(node *v1.Node, server *serverNodes, err error, excluded bool) {
	name := node.Name
	problem := unready(node)
	status := NodeStatus{Name: name, ProviderID: node.Spec.ProviderID, Ready: problem == ""}
	if err == nil {
		server.nodes = append(server.nodes, name)
		server.ready = server.ready || status.Ready
		status.Group = server.Group
		if group := v.groups[server.Group]; group != nil {
			status.Role = group.Role
		}
	}
	if node.Spec.ProviderID != "" {
		v.named[name] = node
	}
	v.Nodes = append(v.Nodes, status)

	unclaimed := errors.Is(err, mapper.ErrNotFound) && node.Spec.ProviderID == "" && !mapper.Uninitialized(node)
	excluded = excluded || (v.layout.Exclude != nil && v.layout.Exclude(node))
	if unclaimed || excluded || errors.Is(err, providerid.ErrForeign) {
		if problem != "" {
			v.warn(KindNode, name, fmt.Sprintf("node %q, which is not ours, is not ready: %s", name, problem))
		}
		return
	}

	if err == nil {
		v.matched++
	}
	if err == nil && server.leaving() != "" {
		v.checkLeavingNode(node, server, problem)
		return
	}

	if problem != "" {
		v.fail(KindNode, name, fmt.Sprintf("node %q is not ready: %s", name, problem))
	}
	if mapper.Uninitialized(node) {
		v.fail(KindNode, name, fmt.Sprintf("node %q is not initialized, so most pods cannot run on it; "+
			"check that the CCM runs, and the Node's events", name))
	}

	switch {
	case err == nil:
		v.checkProviderID(node, server)
	case errors.Is(err, mapper.ErrNotFound):
		v.warn(KindNode, name, fmt.Sprintf(
			"node %q has no server: %v; check that the server exists and has the cluster's tags", name, err))
	default:
		v.warn(KindNode, name, fmt.Sprintf("node %q has no server: %v", name, err))
	}
}

// checkProviderID checks that other controllers can find the Node of a server by its provider ID.
func (v *validator) checkProviderID(node *v1.Node, server *serverNodes) {
	id := node.Spec.ProviderID
	other := slices.IndexFunc(server.spellings, func(text string) bool { return text != id })
	switch {
	case id == "" && !mapper.Uninitialized(node):
		v.fail(KindNode, node.Name, fmt.Sprintf(
			"node %q runs on %s, but has no provider ID and does not wait for one; "+
				"give its kubelet --cloud-provider=external, delete the Node and restart the kubelet",
			node.Name, server.describe()))
	case id != "" && other >= 0:
		v.fail(KindNode, node.Name, fmt.Sprintf(
			"node %q has the provider ID %q, and its group %q has %q; Cluster API compares the text, so give the "+
				"kubelet that ID as --provider-id, delete the Node and restart the kubelet",
			node.Name, id, server.Group, server.spellings[other]))
	}
}

// checkLeavingNode only warns. The server no longer counts, so its group fails if it is missed.
func (v *validator) checkLeavingNode(node *v1.Node, server *serverNodes, problem string) {
	switch {
	case server.State == mapper.StateTerminated:
		v.warn(KindNode, node.Name, fmt.Sprintf(
			"node %q has no server: %s is terminated; wait for the CCM to delete the Node", node.Name, server.ID))
	case problem != "" || mapper.Uninitialized(node):
		v.warn(KindNode, node.Name, fmt.Sprintf(
			"node %q cannot run pods, and its server %s is %s; wait for both to be removed",
			node.Name, server.ID, server.leaving()))
	}
}

// unready says why a node cannot run pods. It returns "" for a node that can.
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

func (s *serverNodes) describe() string { return fmt.Sprintf("server %q (%s)", s.Name, s.ID) }

// leaving says how the server is on its way out. It returns "" for one that stays.
func (s *serverNodes) leaving() string {
	switch {
	case s.State.Ending():
		return s.State.String()
	case s.Detached:
		return "detached"
	default:
		return ""
	}
}

func (s *serverNodes) isOff() bool {
	return s.State.Halted() || s.State == mapper.StateStopping
}

// adviceWithoutNode says what to do about a server that has no Node.
func (v *validator) adviceWithoutNode(server *serverNodes) string {
	for _, name := range append([]string{server.Name}, server.Aliases...) {
		if node := v.named[strings.ToLower(strings.TrimSuffix(name, "."))]; node != nil {
			return fmt.Sprintf("the Node %q is another machine's, with the provider ID %q; if its kubelet runs on "+
				"this server, correct any --provider-id, delete the Node and restart the kubelet",
				node.Name, node.Spec.ProviderID)
		}
	}

	if server.isOff() {
		return "start it"
	}
	return "check its kubelet"
}

func (v *validator) checkServer(server *serverNodes) {
	if len(server.nodes) > 1 {
		slices.Sort(server.nodes)
		message := fmt.Sprintf("%d Nodes claim server %s, among them %q and %q; delete the stale ones",
			len(server.nodes), server.ID, server.nodes[0], server.nodes[1])
		for _, name := range server.nodes {
			v.fail(KindNode, name, message)
		}
	}
	if server.State.Ending() {
		return
	}

	group := v.groups[server.Group]
	if server.OutOfDate {
		v.warn(KindServer, server.ID.String(), fmt.Sprintf(
			"%s has the revision %q, and its group %q has %q; replace the server",
			server.describe(), server.Tags[v.layout.RevisionTag], server.Group, group.Revision))
	}

	switch {
	case server.Detached:
	// It is on its way out of its group, so it is not counted and needs no Node.
	case group != nil:
		v.checkMember(server, group)
	default:
		v.checkUngrouped(server)
	}
}

// checkMember counts a server in its group, and checks that it has joined.
func (v *validator) checkMember(server *serverNodes, group *groupCount) {
	missesNode := len(server.nodes) == 0 && group.needsNodes()
	if missesNode && server.isOff() {
		v.warn(KindServer, server.ID.String(), fmt.Sprintf(
			"%s of group %q is %s and has no Node, so it does not count; unless it is a spare, start it",
			server.describe(), server.Group, server.State))
		return
	}

	group.members++
	if server.ready {
		group.ready++
	}

	if missesNode {
		v.fail(KindServer, server.ID.String(), fmt.Sprintf(
			"%s of group %q has no Node, and its state is %s; %s",
			server.describe(), server.Group, server.State, v.adviceWithoutNode(server)))
	}
}

// checkUngrouped reports on a server that is in none of the layout's groups.
func (v *validator) checkUngrouped(server *serverNodes) {
	id := server.ID.String()
	switch {
	case server.Group != "":
		v.warn(KindServer, id, fmt.Sprintf(
			"%s is in the group %q, which is not declared; declare it, or correct the tag %q",
			server.describe(), server.Group, v.layout.Tag))
	case v.layout.Tag != "":
		v.warn(KindServer, id, fmt.Sprintf("%s is in no group; give it the tag %q", server.describe(), v.layout.Tag))
	case len(v.groups) > 0:
		v.warn(KindServer, id, server.describe()+" is in none of the groups; check that it belongs to the cluster")
	}

	if len(v.groups) == 0 && len(server.nodes) == 0 {
		v.fail(KindServer, id, fmt.Sprintf(
			"%s has no Node, and its state is %s; %s, or set the option clusterTags if it is not the cluster's",
			server.describe(), server.State, v.adviceWithoutNode(server)))
	}
}

func (v *validator) checkGroup(g *groupCount) {
	status := GroupStatus{Name: g.Name, Role: g.Role, Min: g.Min, Target: g.Target, Members: g.members, Ready: g.ready}
	if g.Max != NoMax {
		status.Max = &g.Max
	}
	v.Groups = append(v.Groups, status)

	if g.Err != nil {
		v.fail(KindGroup, g.Name, fmt.Sprintf("group %q is not valid: %v", g.Name, g.Err))
	}
	if g.members < g.Target {
		v.fail(KindGroup, g.Name, fmt.Sprintf(
			"group %q has %s, and its target is %d; check that the servers exist and have the cluster's tags",
			g.Name, members(g.members), g.Target))
	}

	// Max 0 also stands for a group that nobody scales. A rollout may take that past its target.
	switch {
	case g.Max == 0 && g.Target == 0 && g.members > 0:
		v.warn(KindGroup, g.Name, fmt.Sprintf(
			"group %q has %s, and should be empty; remove the servers, or raise its size", g.Name, members(g.members)))
	case g.Max > 0 && g.members > g.Max:
		v.warn(KindGroup, g.Name, fmt.Sprintf(
			"group %q has %s, and its max is %d; remove servers, or raise max", g.Name, members(g.members), g.Max))
	}
}
