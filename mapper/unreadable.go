package mapper

// One broken record must not fail a whole list. It is skipped, and blocks only a node that it might
// belong to.

import (
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
)

// An unreadable is a record without a valid ID.
type unreadable struct {
	Identity // as far as it could be read
	err      error
}

func (u unreadable) resembles(node *v1.Node, matchers ...Matcher) bool {
	return slices.ContainsFunc(matchers, func(m Matcher) bool {
		return m.searches() && m.matches(m.nodeValues(node), u.Identity)
	})
}

// A page is the records of one answer.
type page[S any] struct {
	servers []*Server[S]
	skipped []unreadable
}

// blocksBinding returns an error if a skipped record could be a second match.
func blocksBinding(skipped []unreadable, node *v1.Node, matcher Matcher) error {
	for _, u := range skipped {
		if u.resembles(node, ByName, matcher) {
			return blockedBy(u)
		}
	}
	return nil
}

// blocksAbsence returns an error if a skipped record could be the node's server. node may be nil.
func blocksAbsence(skipped []unreadable, node *v1.Node) error {
	for _, u := range skipped {
		if u.Name == "" || node == nil || u.resembles(node, ByShortName, ByIP, BySystemUUID) {
			return blockedBy(u)
		}
	}
	return nil
}

func blockedBy(u unreadable) error {
	return fmt.Errorf("%w: %w", errUnreadable, u.err)
}

var errUnreadable = errors.New("a record that cannot be read may be its server")
