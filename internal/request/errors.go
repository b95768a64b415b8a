package request

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	cloudprovider "k8s.io/cloud-provider"
)

var (
	// ErrNotFound says that the cloud has no such server.
	ErrNotFound = cloudprovider.InstanceNotFound
	// ErrThrottled is in every error made by [Throttled].
	ErrThrottled = errors.New("throttled")
	// ErrPaused says that no request was sent, because of an earlier failure.
	ErrPaused = errors.New("requests are paused")
)

// maxRetryAfter guards against a header that is absurd, or in another unit.
const maxRetryAfter = time.Hour

// Throttled marks err as a 429. wait is its Retry-After, and is not positive if there was none.
func Throttled(err error, wait time.Duration) error {
	return &throttledError{err: err, wait: min(max(wait, 0), maxRetryAfter)}
}

type throttledError struct {
	err  error
	wait time.Duration
}

func (e *throttledError) Error() string {
	text := "throttled"
	if e.wait > 0 {
		text += fmt.Sprint(" for ", e.wait)
	}
	if e.err != nil {
		text += ": " + e.err.Error()
	}
	return text
}

func (e *throttledError) Is(target error) bool { return target == ErrThrottled }
func (e *throttledError) Unwrap() error        { return e.err }

func asThrottle(err error) *throttledError {
	var throttle *throttledError
	errors.As(err, &throttle)
	return throttle
}

func paused(left time.Duration, cause error) error {
	left = max(left.Round(time.Second), time.Second)
	return fmt.Errorf("%w for %s after this failure: %w%s", ErrPaused, left, cause, advice(cause))
}

// A Bug says which rule of its contract the backend broke.
type Bug string

func (e Bug) Error() string {
	return "the backend " + string(e) + "; report this bug to the CCM's maintainers"
}

// Nested marks the error of a request that a backend's method made through another queue. That queue
// has already repeated it, obeyed its Retry-After and added advice, and the outer one must not.
func Nested(err error) error { return nestedError{err} }

type nestedError struct{ err error }

func (e nestedError) Error() string        { return e.err.Error() }
func (e nestedError) Is(target error) bool { return target != ErrNotFound && errors.Is(e.err, target) }

// notAbsence hides the ErrNotFound in err from callers that would act on it.
func notAbsence(err error) error {
	if throttle := asThrottle(err); throttle != nil {
		return Throttled(failure{throttle.err}, throttle.wait)
	}
	return failure{err}
}

type failure struct{ err error }

func (e failure) Error() string        { return fmt.Sprint(e.err) }
func (e failure) Is(target error) bool { return target != ErrNotFound && errors.Is(e.err, target) }

// mayPass reports whether another attempt could end differently. Some APIs lock a client out after a
// few failed logins, so a 4xx is not repeated.
func mayPass(err error) bool {
	status := statusOf(err)
	isClientError := status >= http.StatusBadRequest && status < http.StatusInternalServerError
	// A failure hides a not-found, which another attempt would only repeat.
	return !isClientError && !errors.As(err, new(failure)) && !isFinal(err) && !errors.Is(err, context.DeadlineExceeded)
}

// isFinal reports whether the error needs neither another attempt nor advice.
func isFinal(err error) bool {
	return errors.As(err, new(Bug)) || errors.As(err, new(nestedError)) || errors.Is(err, context.Canceled)
}

// advice ends the message of a failed request.
func advice(err error) string {
	switch status := statusOf(err); {
	case isFinal(err):
		return ""
	case errors.Is(err, ErrThrottled):
		return "; if this lasts, raise the option maxStaleness or set requestsPerSecond"
	case errors.Is(err, context.DeadlineExceeded):
		return "; check the cloud API and the network to it, or raise the option timeout"
	case status == http.StatusUnauthorized:
		return "; check that the CCM's token or other credentials are right and have not expired"
	case status == http.StatusForbidden:
		return "; check that the CCM's token or other credentials have the right to read servers"
	case status == http.StatusNotFound:
		return "; check the endpoint in the CCM's config, and its path"
	case errors.As(err, new(*net.OpError)), errors.As(err, new(*net.DNSError)):
		return "; check the endpoint in the CCM's config, and that the CCM can reach it"
	default:
		return "; if this lasts, check the state of the cloud's API"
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
