// Package planner chooses between a direct read and a list, after a miss in the cache.
//
// A list costs its pages and its records, and serves every server. Direct reads cost one request for each server
// that is asked about. So the planner counts the demand, and learns how long a list is.
package planner

import (
	"sync"
	"time"

	"github.com/instancekit/instancekit/mapper/internal/ttlmap"
)

// Loop is a source of look-ups. The demand of each is counted apart from the others.
type Loop int

// The loops.
const (
	Sweep    Loop = iota // metadata for every node, every 5 minutes
	Poll                 // the lifecycle loop, every 5 seconds
	Join                 // nodes that are not initialized yet
	OnDemand             // load balancer and route code
)

// demandWindow covers two rounds of each loop.
var demandWindow = [...]time.Duration{
	Sweep: 11 * time.Minute,
	Poll:  10 * time.Second,
	Join:  10 * time.Second,
	// These calls have no rounds. Only a burst of them pays for a list.
	OnDemand: time.Minute,
}

// maxWait is how long a loop may be held up by a list, where that delays a node.
var maxWait = map[Loop]time.Duration{
	Poll: 5 * time.Second,
	Join: 15 * time.Second,
}

const (
	// assumedPages is the length of a list until one has been read.
	assumedPages = 8
	// recordsPerRequest is how many records are taken to cost the cloud as much as a request does.
	recordsPerRequest = 250
	// After a list has failed, reads are direct for minRetry. That doubles with each failure.
	minRetry = 30 * time.Second
	maxRetry = 4 * time.Minute
	// durationTTL is how long a slow list keeps the urgent loops from trying another.
	durationTTL = 10 * time.Minute
	// joinSpacing is the least time between lists for joining nodes.
	joinSpacing = 5 * time.Second
	// missingTTL is longer than the adapter's longest back-off.
	missingTTL = 6 * time.Minute
)

type subjects = ttlmap.Map[string, struct{}]

// Planner is safe for concurrent use. A subject is any text that stands for one server.
type Planner struct {
	limits Limits

	mu         sync.Mutex
	demand     [len(demandWindow)]*subjects // what each loop asked about lately, cache hits included
	missing    *subjects                    // what the last direct read did not find
	nextExpiry time.Time

	// pages is the length of the last complete list, or a guess after one that did not end.
	pages       int
	isGuess     bool
	records     int // of the last complete list
	listStarted time.Time
	// duration is the least time that a list took, as of measuredAt.
	duration   time.Duration
	measuredAt time.Time
	// No list is planned before retryAt. retry is the last such wait, or 0 after a complete list.
	retry   time.Duration
	retryAt time.Time
}

// Limits are those of the planner's owner. Zero stands for none.
type Limits struct {
	RequestsPerSecond float64
	// Wait is the longest that any loop can wait for a list.
	Wait time.Duration
}

// New returns a planner that has seen no demand.
func New(limits Limits) *Planner {
	p := &Planner{
		limits:  limits,
		pages:   assumedPages,
		missing: ttlmap.New[string, struct{}](missingTTL),
	}
	for loop, window := range demandWindow {
		p.demand[loop] = ttlmap.New[string, struct{}](window)
	}
	return p
}

// Asked counts a look-up. A missing subject is no demand for a list, because only a direct read
// proves absence.
func (p *Planner) Asked(now time.Time, loop Loop, subject string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expire(now)

	if _, missing := p.missing.Get(now, subject); missing {
		return
	}
	p.addDemand(now, loop, subject)
	if loop == Poll {
		// The sweep asks about every node, so it will ask about this one too.
		p.addDemand(now, Sweep, subject)
	}
}

// expire frees the memory of loops that have gone quiet.
func (p *Planner) expire(now time.Time) {
	if now.Before(p.nextExpiry) {
		return
	}
	for _, demand := range p.demand {
		demand.Expire(now)
	}
	p.nextExpiry = now.Add(time.Millisecond)
}

// addDemand stops counting once the count can no longer change the plan.
func (p *Planner) addDemand(now time.Time, loop Loop, subject string) {
	if current, _ := p.demand[loop].Counts(now); current <= p.breakEven(loop) {
		p.demand[loop].Put(now, subject, struct{}{})
	}
}

// breakEven is the demand at which lists cost as much as direct reads.
func (p *Planner) breakEven(loop Loop) int {
	cost := p.pages + p.records/recordsPerRequest
	if loop == Join {
		return cost * int(demandWindow[Join]/joinSpacing)
	}
	return cost
}

// SetMissing notes whether a direct read found the subject.
func (p *Planner) SetMissing(now time.Time, subject string, missing bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if missing {
		p.missing.Put(now, subject, struct{}{})
	} else {
		p.missing.Delete(subject)
	}
}

// IsMissing reports what SetMissing was last told, if that was lately.
func (p *Planner) IsMissing(now time.Time, subject string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, missing := p.missing.Get(now, subject)
	return missing
}

// Plan is the planner's answer. The zero value means a direct read.
type Plan struct {
	List bool
	// Delay is how long to wait before the list is started.
	Delay time.Duration
	// MaxWait, if set, is how long to wait for the list. Call ListTookLonger if that is not enough.
	MaxWait time.Duration
}

// Plan says how to read a subject. underWay says that a list which would serve it has started.
func (p *Planner) Plan(now time.Time, loop Loop, subject string, underWay bool) Plan {
	p.mu.Lock()
	defer p.mu.Unlock()

	_, missing := p.missing.Get(now, subject)
	demand := max(p.demand[loop].Counts(now))
	if missing || demand <= p.breakEven(loop) || now.Before(p.retryAt) {
		return Plan{}
	}

	plan := Plan{List: true, MaxWait: p.maxWait(loop)}
	if plan.MaxWait > 0 && p.duration >= plan.MaxWait && now.Sub(p.measuredAt) < durationTTL {
		return Plan{}
	}
	if loop == Join && !underWay {
		// Each joining node needs a list that is newer than itself. The delay lets many share one.
		plan.Delay = max(joinSpacing-now.Sub(p.listStarted), 0)
	}
	return plan
}

// maxWait allows for the request rate, which would slow the direct reads down even more.
func (p *Planner) maxWait(loop Loop) time.Duration {
	wait := maxWait[loop]
	if wait > 0 && p.limits.RequestsPerSecond > 0 {
		seconds := min(float64(p.pages)/p.limits.RequestsPerSecond, durationTTL.Seconds())
		wait += time.Duration(seconds * float64(time.Second))
	}
	if limit := p.limits.Wait; limit > 0 && (wait == 0 || wait > limit) {
		return limit
	}
	return wait
}

// MaxPages returns the length at which a planned list is given up, in a cluster of this many
// nodes. A list that is given up wastes its pages, so it stops well short of the direct reads' cost.
func (p *Planner) MaxPages(nodes int) int {
	p.mu.Lock()
	defer p.mu.Unlock()

	limit := max(nodes/2, 2*assumedPages)
	if nodes > 0 && p.isGuess {
		return limit
	}
	// Without a count of the nodes, the demand that has outgrown a guess is all that is known.
	return max(limit, p.pages+p.pages/4)
}

// ListStarted notes the start of any list, planned or not.
func (p *Planner) ListStarted(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listStarted = now
}

// Outcome is how a list ended.
type Outcome int

// The outcomes.
const (
	Complete Outcome = iota
	TooLong          // It reached MaxPages.
	Canceled         // Nobody waited for it any longer.
	Throttled
	Failed
)

// ListResult describes a list that has ended.
type ListResult struct {
	Outcome Outcome
	// Pages counts those that were read, and Records those of a complete list.
	Pages, Records int
	// ThrottledUntil is the end of the cloud's last throttle.
	ThrottledUntil time.Time
}

// ListEnded learns from any list, planned or not.
func (p *Planner) ListEnded(now time.Time, r ListResult) {
	p.mu.Lock()
	defer p.mu.Unlock()

	known := p.pages
	switch r.Outcome {
	case Complete:
		p.pages = r.Pages
		p.records = r.Records
		p.duration = now.Sub(p.listStarted)
		p.measuredAt = now
		p.retry = 0
		p.retryAt = time.Time{}
	case TooLong, Throttled:
		// The end is unknown. With this guess, the next try needs twice the demand.
		p.pages = max(p.pages, 2*r.Pages)
		if p.isGuess && r.Pages > assumedPages {
			// The last list ended early too, perhaps at the same page.
			p.pages = max(p.pages, 2*known)
		}
	default:
		p.pages = max(p.pages, r.Pages+1)
	}

	p.isGuess = r.Outcome != Complete && (p.isGuess || p.pages > known)

	if r.Outcome == Failed || r.Outcome == Throttled {
		p.retry = min(max(2*p.retry, minRetry), maxRetry)
		p.retryAt = now.Add(max(r.ThrottledUntil.Sub(now), 0) + p.retry)
	}
}

// ListTookLonger notes that a caller stopped waiting for a list.
func (p *Planner) ListTookLonger(now time.Time, than time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.duration = than
	p.measuredAt = now
}
