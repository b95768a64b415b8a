package cloud

import (
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// Absent is [mapper.ErrNotFound] with a sentence of its own.
type Absent string

func (e Absent) Error() string { return string(e) }
func (Absent) Unwrap() error   { return mapper.ErrNotFound }

// NoServer is the error for an ID that the cloud does not know.
func NoServer(id providerid.ID) error { return Absent("the cloud has no server " + id.String()) }

// ErrNoCandidate is in the error of a search that found nothing, and that cannot prove absence
// either. It does not stand in the way of another part's match.
var ErrNoCandidate = errors.New("no server is a candidate")

// noCandidateError adds ErrNoCandidate to an error, and nothing to its text.
type noCandidateError struct{ error }

func (e noCandidateError) Unwrap() []error { return []error{ErrNoCandidate, e.error} }

func unmatched(why, fix string) error {
	return noCandidateError{fmt.Errorf("%w: %s; %s", mapper.ErrUnmatched, why, fix)}
}

// One broken record must not fail a whole list. It blocks only a node that it might belong to.
var errBrokenRecord = errors.New("a record that cannot be read may be its server")

// blocksBinding returns an error if a broken record could be a second match.
func blocksBinding(records []*Server, node *v1.Node, matcher mapper.Matcher) error {
	for _, record := range records {
		if record.broken != nil && resembles(record, node, mapper.ByName, matcher) {
			return fmt.Errorf("%w: %w", errBrokenRecord, record.broken)
		}
	}
	return nil
}

// blocksAbsence returns an error if a broken record could be the node's server. node may be nil.
func blocksAbsence(records []*Server, node *v1.Node) error {
	for _, record := range records {
		if record.broken == nil {
			continue
		}
		if record.Name == "" || node == nil ||
			resembles(record, node, mapper.ByShortName, mapper.ByIP, mapper.BySystemUUID) {
			return fmt.Errorf("%w: %w", errBrokenRecord, record.broken)
		}
	}
	return nil
}

func resembles(record *Server, node *v1.Node, matchers ...mapper.Matcher) bool {
	return slices.ContainsFunc(matchers, func(m mapper.Matcher) bool {
		return compares(m) && matches(m, nodeValues(m, node), record.Identity)
	})
}
