package simulation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"
	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

const (
	quotaBurst = 10
	// longestBadLuck is how many requests in a row about one subject can fail by chance. Without a
	// limit, one of many thousand schedules would be lost by luck alone.
	longestBadLuck = 3
)

var (
	errServer = errors.New("500 Internal Server Error")
	errQuota  = errors.New("429 Too Many Requests")
)

// A request is one call of a part's API.
type request struct {
	span
	part    *part
	op      mapper.Op
	key     string   // the provider ID, the name or the page's token
	subject *machine // the first machine with that ID or name, if any
	scope   string   // of a list

	shown       []server
	isWholeList bool
	err         error
}

func (r *request) covers(m *machine) bool { return r.scope == "" || r.scope == m.zone }

// A backend is one part, as one process of the CCM reads it.
type backend struct {
	*world
	part    *part
	process context.Context
}

// serve takes the part's latency, and then refuses the request or lets read fill it in.
func (b backend) serve(ctx context.Context, r *request, read func(now time.Duration)) error {
	r.part, r.from = b.part, b.now()
	wait := b.part.latency
	if slices.ContainsFunc(b.faults, func(f *fault) bool {
		return f.kind == hangs && f.has(r.from) && f.touches(b.part, r.op, r.subject)
	}) {
		wait = never
	}

	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
		r.err = ctx.Err()
	case <-b.process.Done():
		return b.process.Err()
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	r.to = b.now()
	if r.err == nil {
		r.err = b.refusalLocked(r)
	}
	if r.err == nil {
		read(r.to)
	}
	b.requests = append(b.requests, r)
	return r.err
}

func (b backend) refusalLocked(r *request) error {
	subject := 0
	if r.subject != nil {
		subject = r.subject.serial
	}
	luck := luckKey{b.part, r.op, r.key}

	var byChance error
	for _, f := range b.faults {
		if !f.refuses() || f.kind == hangs || !f.has(r.to) || !f.touches(b.part, r.op, r.subject) {
			continue
		}
		switch {
		case f.isTotal() && f.to == never:
			return refusal(f, 5*minute)
		case f.isTotal():
			return refusal(f, f.to-r.to)
		case f.kind == rations:
			if b.buckets[f] == nil {
				b.buckets[f] = rate.NewLimiter(rate.Limit(f.perSecond), quotaBurst)
			}
			if !b.buckets[f].Allow() {
				return refusal(f, second)
			}
		case b.strikes(f, subject, r.to) && b.badLuck[luck] < longestBadLuck:
			byChance = refusal(f, second)
		}
	}

	if byChance == nil {
		delete(b.badLuck, luck)
	} else {
		b.badLuck[luck]++
	}
	return byChance
}

type luckKey struct {
	part *part
	op   mapper.Op
	key  string
}

// refusal returns a fault's error. Retry-After tells the truth, rounded up to a second.
func refusal(f *fault, left time.Duration) error {
	switch {
	case f.kind == fails:
		return errServer
	case f.retryAfter:
		left = (left + second - 1).Truncate(second)
		return mapper.Throttled(fmt.Errorf("%w, Retry-After %v", errQuota, left), left)
	default:
		return mapper.Throttled(errQuota, 0)
	}
}

func (b backend) firstMachine(is func(*machine) bool) *machine {
	if i := slices.IndexFunc(b.machines, is); i >= 0 {
		return b.machines[i]
	}
	return nil
}

func (b backend) LookupByID(ctx context.Context, id providerid.ID) (server, error) {
	if !b.part.hasByID {
		return server{}, errors.ErrUnsupported
	}
	r := &request{op: mapper.OpLookupByID, key: id.String()}
	r.subject = b.firstMachine(func(m *machine) bool { return m.id == id.Value() })
	err := b.serve(ctx, r, func(now time.Duration) {
		if shown, ok := b.showID(r.key, r.op, now); ok {
			r.shown = []server{shown}
		}
	})
	if err != nil {
		return server{}, err
	}
	if len(r.shown) == 0 {
		return server{}, mapper.ErrNotFound
	}
	return r.shown[0], nil
}

func (b backend) LookupByName(ctx context.Context, q mapper.Query) ([]server, error) {
	if !b.part.hasByName {
		return nil, errors.ErrUnsupported
	}
	r := &request{op: mapper.OpLookupByName, key: q.Name}
	r.subject = b.firstMachine(func(m *machine) bool { return m.nodeName == q.Name })
	err := b.serve(ctx, r, func(now time.Duration) {
		for _, m := range b.machines {
			if m.part != b.part || m.nodeName != q.Name {
				continue
			}
			if shown, ok := b.show(m, r.op, now); ok && strings.HasPrefix(shown.name, q.Name) {
				r.shown = append(r.shown, shown)
			}
		}
	})
	return slices.Clone(r.shown), err
}

func (backend) State(s server) mapper.State { return s.state }

func (b backend) Identify(s server) mapper.Identity {
	if s.garbled {
		// A garbled record has no ID. It keeps its name only if that is its Node's.
		if s.name != s.nodeName {
			return mapper.Identity{ID: b.part.ids.ID("")}
		}
		return mapper.Identity{ID: b.part.ids.ID(""), Name: s.name}
	}

	identity := mapper.Identity{ID: b.part.ids.ID(s.id), Name: s.name, IPs: mapper.ParseIPs(s.ip)}
	if b.givesUUID && !s.lacksUUID {
		identity.SystemUUID = s.uuid
	}
	if b.givesCreated {
		identity.Created = b.start.Add(s.life.from)
	}
	return identity
}

func (backend) Metadata(_ context.Context, _ *v1.Node, s server) (instances.Metadata, error) {
	addresses := []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: s.ip}}
	return instances.Metadata{Type: s.label, Region: s.part.name, Zone: s.zone, Addresses: addresses}, nil
}

// These three types each have some of a backend's optional methods.
type (
	lister      struct{ b backend }
	checker     struct{ b backend }
	domainNamer struct{}
)

func (l lister) List(ctx context.Context, o mapper.ListOptions) (page []server, next string, err error) {
	b := l.b
	first, _ := strconv.Atoi(o.Token) // The first page has no token.
	r := &request{op: mapper.OpList, key: o.Scope + o.Token, scope: o.Scope}
	err = b.serve(ctx, r, func(now time.Duration) {
		for i := first; i < len(b.machines) && next == ""; i++ {
			shown, ok := b.show(b.machines[i], r.op, now)
			switch {
			case !ok || shown.part != b.part || !r.covers(shown.machine):
			case len(r.shown) == b.part.pageSize:
				next = strconv.Itoa(i)
			default:
				r.shown = append(r.shown, shown)
			}
		}
		r.isWholeList = o.Token == "" && next == ""
	})
	return slices.Clone(r.shown), next, err
}

func (l lister) ListScope(id providerid.ID) string {
	m := l.b.firstMachine(func(m *machine) bool { return m.id == id.Value() })
	if m == nil || !l.b.part.listsByZone {
		return ""
	}
	return m.zone
}

func (c checker) Replaced(node *v1.Node, s server) bool {
	// The adapter also asks about a made-up Node.
	m := cmp.Or(c.b.byLabel[node.Status.NodeInfo.MachineID], &machine{nodeName: node.Name})
	return c.b.isReplaced(m, s)
}

func (domainNamer) FailureDomain(node *v1.Node) string { return node.Labels[cellLabel] }

// withOptionalMethods returns a backend that has just the methods of its set-up.
func (b backend) withOptionalMethods() instances.Backend[server] {
	l, c, d := lister{b}, checker{b}, domainNamer{}
	type has struct{ list, replaced, domain bool }
	switch (has{b.part.hasList, b.replaced != noComparison, b.givesDomain}) {
	case has{list: true}:
		return struct {
			backend
			lister
		}{b, l}
	case has{replaced: true}:
		return struct {
			backend
			checker
		}{b, c}
	case has{domain: true}:
		return struct {
			backend
			domainNamer
		}{b, d}
	case has{list: true, replaced: true}:
		return struct {
			backend
			lister
			checker
		}{b, l, c}
	case has{list: true, domain: true}:
		return struct {
			backend
			lister
			domainNamer
		}{b, l, d}
	case has{replaced: true, domain: true}:
		return struct {
			backend
			checker
			domainNamer
		}{b, c, d}
	case has{list: true, replaced: true, domain: true}:
		return struct {
			backend
			lister
			checker
			domainNamer
		}{b, l, c, d}
	default:
		return b
	}
}
