package mapper

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/instancekit/instancekit/internal/request"
	"github.com/instancekit/instancekit/providerid"
)

var (
	// ErrNotFound says that the cloud has no such server. It is cloudprovider.InstanceNotFound, so
	// either will do.
	ErrNotFound = request.ErrNotFound
	// ErrUnmatched says that a node without a provider ID could not be matched, and
	// that this proves nothing about its server.
	ErrUnmatched = errors.New("cannot match the node")
	// ErrThrottled is in every error made by [Throttled].
	ErrThrottled = request.ErrThrottled
)

// Throttled marks err as the cloud's request to slow down. wait is the reply's Retry-After, which is
// obeyed for up to an hour. Pass 0 if there is none, and requests are spaced out until they get through.
func Throttled(err error, wait time.Duration) error { return request.Throttled(err, wait) }

// AmbiguousError says that several servers match a node. None is chosen.
type AmbiguousError struct {
	Matcher Matcher
	IDs     []providerid.ID // sorted
}

// Error names the servers and the fix.
func (e *AmbiguousError) Error() string {
	var ids []string
	for _, id := range e.IDs[:min(len(e.IDs), 10)] {
		ids = append(ids, id.String())
	}
	if len(ids) < len(e.IDs) {
		ids = append(ids, "...")
	}
	return fmt.Sprintf("%d servers match by %s (%s); rename or remove the others, "+
		"set the option clusterTags, or start the kubelet with --provider-id",
		len(e.IDs), e.Matcher, strings.Join(ids, ", "))
}
