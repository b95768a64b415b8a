// Package planner chooses between a direct read and a list, after a miss in the cache.
//
// A list costs its pages and serves every server. Direct reads cost one request for each server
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
	Sweep Loop = iota // metadata for every node, every 5 minutes
	Poll              // the lifecycle loop, every 5 seconds
	Join              // nodes that are not initialized yet
)

// demandWindow covers two rounds of each loop.
var demandWindow = [...]time.Duration{
	Sweep: 11 * time.Minute,
	Poll:  10 * time.Second,
	Join:  10 * time.Second,
}

const (
	// assumedPages is the length of a list until one has been read.
	assumedPages = 8
	// listRetry is how long reads are direct after a list has failed.
	listRetry = 30 * time.Second
	// joinSpacing is the least time between lists for joining nodes.
	joinSpacing = 5 * time.Second
	// missingTTL is longer than the adapter's longest back-off.
	missingTTL = 6 * time.Minute
)

type subjects = ttlmap.Map[string, struct{}]

// Planner is safe for concurrent use. A subject is any text that stands for one server.
type Planner struct {
	mu         sync.Mutex
	demand     [len(demandWindow)]*subjects // what each loop asked about lately, cache hits included
	missing    *subjects                    // what the last direct read did not find
	nextExpiry time.Time

	pages       int // of the last complete list
	listStarted time.Time
	listFailed  time.Time
}

// New returns a planner that has seen no demand.
func New() *Planner {
	p := &Planner{pages: assumedPages, missing: ttlmap.New[string, struct{}](missingTTL)}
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
	if loop == Join {
		return p.pages * int(demandWindow[Join]/joinSpacing)
	}
	return p.pages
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

// Plan is the planner's answer. The zero value means a direct read.
type Plan struct {
	List bool
	// Delay is how long to wait before the list is started.
	Delay time.Duration
}

// Plan says how to read a subject. underWay says that a list which would serve it has started.
func (p *Planner) Plan(now time.Time, loop Loop, subject string, underWay bool) Plan {
	p.mu.Lock()
	defer p.mu.Unlock()

	_, missing := p.missing.Get(now, subject)
	demand := max(p.demand[loop].Counts(now))
	if missing || demand <= p.breakEven(loop) || now.Sub(p.listFailed) < listRetry {
		return Plan{}
	}

	plan := Plan{List: true}
	if loop == Join && !underWay {
		// Each joining node needs a list that is newer than itself. The delay lets many share one.
		plan.Delay = max(joinSpacing-now.Sub(p.listStarted), 0)
	}
	return plan
}

// ListStarted notes the start of any list, planned or not.
func (p *Planner) ListStarted(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listStarted = now
}

// ListCompleted notes the length of a list.
func (p *Planner) ListCompleted(pages int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pages = pages
}

// ListFailed makes reads direct for a while.
func (p *Planner) ListFailed(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listFailed = now
}
