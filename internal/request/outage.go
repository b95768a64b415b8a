package request

import (
	"maps"
	"slices"
	"time"
)

const (
	// outageSubjects is how many subjects must fail without a success between them before the others
	// are held back. A few broken servers are no outage.
	outageSubjects = 12
	// trialInterval is the most time between two trials. Failing domains share it, up to sharedBy.
	trialInterval = 6 * time.Second
	sharedBy      = 3
	// serialPatience is how long the sweep or load balancer code waits for a trial.
	serialPatience = 250 * time.Millisecond
	// blipTime is how long failures pass for chance, and are worth another attempt at once.
	blipTime = 2 * time.Second
	// outageMemory is how long failures are remembered while nothing is sent.
	outageMemory = time.Minute
)

// outages holds back the requests for a domain that only fails. One of them goes as a trial every few
// seconds, and the first success lets all the others go.
type outages struct {
	failing map[outageKey]*outage
}

type outageKey struct {
	op, domain string
	// serial keeps the sweep apart. It does not wait for a trial, so it would never get one.
	serial bool
}

// An outage is a run of failures.
type outage struct {
	since, lastActive time.Time
	lastTrial         time.Time
	subjects          []string // the first outageSubjects that failed
	cause             error
}

func keyOf(r Request) outageKey {
	return outageKey{op: r.Op, domain: r.Domain, serial: r.Class.isSerial()}
}

// passesOutages reports whether a class is never held back. Its requests are for nodes that are new, or
// whose last read worked. One that fails is of the class Retry next time.
func (c Class) passesOutages() bool { return c == Join || c == Confirm }

// nextTrial returns when the request may be sent, and why not sooner.
func (o *outages) nextTrial(r Request, now time.Time) (time.Time, error) {
	current := o.failing[keyOf(r)]
	if current == nil || len(current.subjects) < outageSubjects || r.Class.passesOutages() {
		return time.Time{}, nil
	}
	if now.Sub(current.lastActive) >= outageMemory {
		return time.Time{}, nil
	}

	// The interval grows with the outage, so that a short one delays nothing for long.
	limit := trialInterval * time.Duration(min(len(o.failing), sharedBy))
	interval := min(max(current.lastActive.Sub(current.since)/3, minRetryDelay), limit)
	return current.lastTrial.Add(interval), current.cause
}

func (o *outages) sent(r Request, now time.Time) {
	if current := o.failing[keyOf(r)]; current != nil && !r.Class.passesOutages() {
		current.lastTrial = now
	}
}

// failed reports whether the failures have lasted for longer than chance explains.
func (o *outages) failed(r Request, sent time.Time, err error) bool {
	now := time.Now()
	current := o.failing[keyOf(r)]
	if current == nil || now.Sub(current.lastActive) >= outageMemory {
		maps.DeleteFunc(o.failing, func(_ outageKey, old *outage) bool { return now.Sub(old.lastActive) >= outageMemory })
		if o.failing == nil {
			o.failing = map[outageKey]*outage{}
		}
		current = &outage{since: sent, lastTrial: now}
		o.failing[keyOf(r)] = current
	}

	current.lastActive = now
	current.cause = err
	if len(current.subjects) < outageSubjects && !slices.Contains(current.subjects, r.Subject) {
		current.subjects = append(current.subjects, r.Subject)
	}
	return len(current.subjects) == outageSubjects && now.Sub(current.since) > blipTime
}

// succeeded ends the domain's outage. The others may have ended with it, so each gets a trial at once.
func (o *outages) succeeded(r Request) {
	before := len(o.failing)
	delete(o.failing, outageKey{op: r.Op, domain: r.Domain, serial: false})
	delete(o.failing, outageKey{op: r.Op, domain: r.Domain, serial: true})
	if len(o.failing) < before {
		for _, other := range o.failing {
			other.lastTrial = time.Time{}
		}
	}
}
