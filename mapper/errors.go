package mapper

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/providerid"
)

var (
	// ErrNotFound says that the cloud has no such server. It is
	// [cloudprovider.InstanceNotFound], so either will do.
	ErrNotFound = cloudprovider.InstanceNotFound
	// ErrReplaced is the ErrNotFound for a server that a [ReplacementChecker] has rejected.
	ErrReplaced error = absentError("was replaced by another machine with its ID")
	// ErrUnmatched says that a node without a provider ID could not be matched, and
	// that this proves nothing about its server.
	ErrUnmatched = errors.New("cannot match the node")
	// ErrNoCandidate is in the error of a search that found nothing, and that cannot prove
	// absence either. It does not stand in the way of another mapper's match.
	ErrNoCandidate = errors.New("no server is a candidate")
	// ErrThrottled is in every error made by [Throttled].
	ErrThrottled = errors.New("throttled")
	// ErrPaused says that no request was sent, because the cloud is throttling or
	// failing, or the request rate is used up.
	ErrPaused = errors.New("requests are paused")
)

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

const (
	defaultThrottle = 10 * time.Second
	maxThrottle     = 5 * time.Minute
)

// Throttled marks err as the cloud's request to slow down. The mapper then sends
// nothing for wait: 10 seconds if wait is not positive, and 5 minutes at most.
func Throttled(err error, wait time.Duration) error {
	if wait <= 0 {
		wait = defaultThrottle
	}
	return &throttledError{err: err, wait: min(wait, maxThrottle)}
}

type throttledError struct {
	err  error
	wait time.Duration
}

func (e *throttledError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("throttled for %s", e.wait)
	}
	return fmt.Sprintf("throttled for %s: %v", e.wait, e.err)
}
func (e *throttledError) Is(target error) bool { return target == ErrThrottled }
func (e *throttledError) Unwrap() error        { return e.err }

// pausedError says that a request was not sent, because of an earlier failure.
func pausedError(left time.Duration, cause error) error {
	left = max(left.Round(time.Second), time.Second)
	return fmt.Errorf("%w for %s after this failure: %w", ErrPaused, left, cause)
}

// advice ends the message of a failed request.
func advice(err error) string {
	var bug bugError
	var network *net.OpError
	switch {
	case errors.As(err, &bug), errors.Is(err, context.Canceled):
		return ""
	case errors.Is(err, ErrThrottled):
		return "; if this lasts, raise the option maxStaleness or set requestsPerSecond"
	case errors.Is(err, context.DeadlineExceeded):
		return "; check the cloud API and the network to it, or raise the option timeout"
	case statusOf(err) == http.StatusUnauthorized:
		return "; check that the CCM's token or other credentials are right and have not expired"
	case statusOf(err) == http.StatusForbidden:
		return "; check that the CCM's token or other credentials have the right to read servers"
	case errors.As(err, &network) && network.Op == "dial":
		return "; check the endpoint in the CCM's config, and that the CCM can reach it"
	default:
		return "; if that names no fix, check the cloud API and the CCM's credentials"
	}
}

// statusOf returns the HTTP status of a failed request, or 0. The errors of package restapi and of
// the AWS SDK have one.
func statusOf(err error) int {
	var reply interface{ HTTPStatusCode() int }
	if !errors.As(err, &reply) {
		return 0
	}
	return reply.HTTPStatusCode()
}

// plainError is a failure that must not pass for absence, whatever it wraps.
type plainError struct{ err error }

func (e plainError) Error() string { return fmt.Sprint(e.err) }
func (e plainError) Is(target error) bool {
	return target != ErrNotFound && errors.Is(e.err, target)
}

// notAbsence hides the ErrNotFound in err from callers that would act on it.
func notAbsence(err error) error {
	var throttle *throttledError
	if errors.As(err, &throttle) {
		return Throttled(plainError{throttle.err}, throttle.wait)
	}
	return plainError{err}
}

// absentError is ErrNotFound with a sentence of its own.
type absentError string

func (e absentError) Error() string { return string(e) }
func (absentError) Unwrap() error   { return ErrNotFound }

// noCandidateError adds ErrNoCandidate to an error, and nothing to its text.
type noCandidateError struct{ error }

func (e noCandidateError) Unwrap() []error { return []error{ErrNoCandidate, e.error} }

// bugError says which rule of Source the backend broke. It carries its own advice.
type bugError string

func (e bugError) Error() string {
	return "the backend " + string(e) + "; report this bug to the CCM's maintainers"
}
