// Package nodegroup sorts a cluster's servers into groups, and says whether every server
// that should be there has joined.
//
// Groups are declared, because tags cannot show an empty group or a target: in a [Layout],
// or by Cluster API objects, which package clusterapi reads. Servers come from
// [mapper.Mapper.All], so they have the cluster's tags. Only [ForNode] does I/O.
package nodegroup

import (
	"errors"
	"fmt"
	"math"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/providerid"
)

// NoMax is the [Group.Max] of a group that may grow without a limit.
const NoMax = math.MaxInt

// Group is a set of servers that are scaled together.
type Group struct {
	// Name is the value of its servers' [Layout.Tag], unless it lists its Servers.
	Name string
	// Role is free text, which any number of groups may share. The servers of the role
	// "bastion", in any letter case, need no Node.
	Role string
	// Min and Max bound the sizes that may be wanted. At Max 0 the group is not scalable,
	// and has no upper bound unless its Target is 0 too.
	Min, Max int
	// Target is how many members the group should have now.
	Target int
	// Revision is a hash or generation of what a new server would be created from.
	Revision string
	// Paused stops the group from being scaled.
	Paused bool
	// Servers are members whatever their tags say.
	Servers []providerid.ID
	// Err says what is wrong with a group that was discovered. It fails validation.
	Err error
	// Detached are those of Servers that are on their way out, as if they had the [Layout.DetachedTag].
	Detached []providerid.ID
	// Spellings are its members' provider IDs as written by an owner that compares them as text, as
	// Cluster API does. A member's Node fails validation if it spells its ID in another way.
	Spellings []string
}

// Scalable reports whether an autoscaler may change the group's size.
func (g Group) Scalable() bool { return g.Max > 0 && !g.Paused && g.Err == nil }

// CheckSize returns an error that names the bound if size is outside the group's.
func (g Group) CheckSize(size int) error {
	switch {
	case size < g.Min:
		return fmt.Errorf("the size %d is below the min of group %q, %d; raise the size or lower min",
			size, g.Name, g.Min)
	case size > g.Max:
		return fmt.Errorf("the size %d is above the max of group %q, %d; lower the size or raise max",
			size, g.Name, g.Max)
	default:
		return nil
	}
}

func (g Group) needsNodes() bool { return !strings.EqualFold(g.Role, "bastion") }

// Layout is what a cluster should look like.
type Layout struct {
	// Groups are declared or discovered.
	Groups []Group
	// Tag is the key of the server tag whose value is the name of a group, exactly.
	Tag string
	// DetachedTag is the key of a tag that marks a server as on its way out of its group.
	DetachedTag string
	// RevisionTag is the key of the tag that holds a server's [Group.Revision].
	RevisionTag string
	// Exclude, if set, reports whether a Node is another controller's.
	Exclude func(*v1.Node) bool
}

// Validate reports every mistake in the layout. The function [Validate] checks a cluster.
func (l Layout) Validate() error {
	var errs []error
	seen := map[string]bool{}
	for _, g := range l.Groups {
		switch {
		case g.Name == "":
			errs = append(errs, errors.New("a group has no name; give it the value of its servers' tag"))
		case seen[g.Name]:
			errs = append(errs, fmt.Errorf("group %q is there twice; remove or rename one", g.Name))
		case g.Min < 0 || g.Target < 0:
			errs = append(errs, fmt.Errorf("group %q has a negative min or target; use 0 or more", g.Name))
		case g.Max < g.Min:
			errs = append(errs, fmt.Errorf("group %q has max %d, below its min, %d; raise max or lower min",
				g.Name, g.Max, g.Min))
		}
		seen[g.Name] = true
	}
	return errors.Join(errs...)
}
