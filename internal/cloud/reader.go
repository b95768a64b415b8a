package cloud

// This file sends the requests.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/internal/request"
	"github.com/instancekit/instancekit/internal/store"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// Options are those of the adapter, with their defaults filled in and zero for off.
type Options struct {
	Matchers          []mapper.Matcher
	ClusterTags       []string
	AnyClusterTag     bool
	Timeout           time.Duration
	MaxStaleness      time.Duration
	NamesakeMaxAge    time.Duration
	RequestsPerSecond float64
	OnRequest         func(mapper.Request) // or nil
	OnCache           func(hit bool)       // or nil
}

// A Reader reads the servers of one backend. It is safe for concurrent use.
type Reader struct {
	IDs *providerid.Codec
	// These say which optional interfaces the backend has.
	CanList, ChecksReplacement, ReadsPower bool

	options Options
	source  source
	scoper  mapper.ListScoper // or nil
	store   *store.Store[*Server]
	queue   *request.Queue
	// metadataQueue is apart, because most backends' Metadata sends no request, and so neither uses
	// the quota nor shows that the API works.
	metadataQueue *request.Queue
	owner         *store.Owner

	// These say that the backend lacked the look-up when it was last tried.
	lacksByID, lacksByName atomic.Bool
	// These say that there has been a record, and that one has had an IP or a system UUID.
	gaveRecord, gaveIP, gaveUUID atomic.Bool
	// These say that a server has been read by its ID, and that such a record had a system UUID.
	readByID, readUUIDByID atomic.Bool
}

// NewReader returns a reader over a source that has passed [CheckSource].
func NewReader[S any](backend mapper.Source[S], ids *providerid.Codec, o Options) *Reader {
	source := &typedSource[S]{Source: backend}
	source.lister, _ = backend.(mapper.ServerLister[S])
	source.checker, _ = backend.(mapper.ReplacementChecker[S])
	source.power, _ = backend.(mapper.PowerStateReader[S])

	limiter := request.NewLimiter(o.RequestsPerSecond)
	r := &Reader{
		IDs:               ids,
		CanList:           source.lister != nil,
		ChecksReplacement: source.checker != nil,
		ReadsPower:        source.power != nil,
		options:           o,
		source:            source,
		queue:             request.NewQueue(o.Timeout, limiter),
		metadataQueue:     request.NewQueue(o.Timeout, nil),
	}
	r.owner = &store.Owner{Timeout: o.Timeout, Reuse: o.MaxStaleness, Limiter: limiter}
	r.owner.Report = func(op string, took time.Duration, err error) {
		r.report(mapper.Request{Op: mapper.Op(op), Duration: took, Err: err})
	}

	storeOptions := store.Options[*Server]{Reuse: o.MaxStaleness, Retention: o.NamesakeMaxAge, Key: keyOf, Terms: termsOf}
	if r.CanList {
		storeOptions.ReadPage = r.readPage
		r.scoper, _ = backend.(mapper.ListScoper)
	}
	r.store = store.New(storeOptions)
	return r
}

func keyOf(s *Server) string {
	if s.broken != nil {
		return ""
	}
	return s.ID.Key()
}

// ScopeOf returns the list that has a server. It runs the backend's code, so no lock may be held.
func (r *Reader) ScopeOf(id providerid.ID) (scope string) {
	if r.scoper == nil {
		return ""
	}
	// After a panic, which is logged, the list of all servers has to do.
	defer request.Recover(context.Background(), new(error))
	return r.scoper.ListScope(id)
}

// A Query says who a read is for, and how fresh it must be.
type Query struct {
	Node   *v1.Node // or nil
	Domain string
	// Need says which earlier reads may be reused, and what a list would save. Its scope is filled in
	// by the methods that are given a server.
	store.Need
	// Began is when the caller's round began. A list that began later is as good as a direct read.
	Began store.Stamp
}

// NewQuery returns the query for a look-up on demand, which reuses reads for MaxStaleness.
func (r *Reader) NewQuery(node *v1.Node) Query {
	q := Query{Node: node, Began: store.Now()}
	q.Class = request.OnDemand
	q.Fresh = r.Reuse(q.Began)
	q.Fresh.FromEnd = true
	if r.options.MaxStaleness > 0 {
		q.Demand = 1
	}
	return q
}

// Reuse says which reads a round may use that begins at this stamp.
func (r *Reader) Reuse(began store.Stamp) store.Fresh {
	if r.options.MaxStaleness == 0 {
		return store.Fresh{After: began.Seq}
	}
	return store.Fresh{Since: began.Time.Add(-r.options.MaxStaleness)}
}

// Invalidated returns the Seq of the last stamp at which the provider invalidated a read.
func (r *Reader) Invalidated() uint64 { return r.store.Invalidated() }

// Backlog returns the number of requests that wait for their turn.
func (r *Reader) Backlog() int { return r.queue.Backlog() }

// LastFailure returns the error of the last request, or nil if that worked.
func (r *Reader) LastFailure() error { return r.queue.LastFailure() }

// Reused returns a server from an earlier read, or from a list if that is cheaper than direct reads.
// If there is none, lackedBy is the stamp of a fresh, complete list that lacks it, or else zero. Some
// lists omit servers, so that alone proves no absence.
func (r *Reader) Reused(ctx context.Context, q Query, id providerid.ID) (server *Server, lackedBy store.Stamp) {
	q.Scope = r.ScopeOf(id)
	server, ok := r.store.Get(q.Scope, id.Key(), q.Fresh)
	r.CountCacheLookup(ok)
	if ok {
		return server, lackedBy
	}

	list := r.store.ListIfCheaper(ctx, q.Need)
	if server, ok = r.store.Get(q.Scope, id.Key(), q.Fresh); ok || list == nil {
		return server, lackedBy
	}
	if _, isListed := list.Get(id.Key()); !isListed && blocksAbsence(list.Search(brokenTerm), q.Node) == nil {
		lackedBy = list.Began
		r.store.Put(id.Key(), nil, false, lackedBy)
	}
	return nil, lackedBy
}

// FoundSince returns a server that is missing, if any caller's read that began after seq has found it.
func (r *Reader) FoundSince(id providerid.ID, seq uint64) *Server {
	if server, ok := r.store.FoundSince(id.Key(), seq); ok {
		return server
	}
	return nil
}

// DroppedAt returns the stamp of the list from which on a server has been lacking, or zero.
func (r *Reader) DroppedAt(scope, key string) store.Stamp { return r.store.DroppedAt(scope, key) }

// Prefetch reads a scope's list if there is no fresh one, and it is cheaper than direct reads.
func (r *Reader) Prefetch(ctx context.Context, q Query, scope string) {
	q.Scope = scope
	q.Ahead = true
	r.store.ListIfCheaper(ctx, q.Need)
}

// CountCacheLookup tells the hook whether a read could be reused.
func (r *Reader) CountCacheLookup(hit bool) {
	if r.options.OnCache != nil && r.options.MaxStaleness > 0 {
		r.options.OnCache(hit)
	}
}

// Read reads a server directly. If the backend cannot, a fresh list stands in. It returns the stamp
// of the read that found the server or missed it.
func (r *Reader) Read(ctx context.Context, q Query, id providerid.ID) (*Server, store.Stamp, error) {
	type result struct {
		server *Server
		read   store.Stamp
	}
	q.Scope = r.ScopeOf(id)
	lookup := r.request(q, mapper.OpLookupByID, id.String(), "looking up server "+id.String())
	lookup.MayBeAbsent = true
	lookup.Unsupported = r.lacksByID.Load()
	got, err := request.Do(r.withCall(ctx, q), r.queue, lookup, func(ctx context.Context) (result, error) {
		read := store.Now()
		server, err := r.source.byID(ctx, id, read)
		r.lacksByID.Store(errors.Is(err, errors.ErrUnsupported))
		return result{server, read}, err
	})

	switch {
	case errors.Is(err, errors.ErrUnsupported):
		list, err := r.freshList(ctx, q)
		if err != nil {
			return nil, store.Stamp{}, fmt.Errorf("looking for %s: %w", id, err)
		}
		got.read = list.Began
		got.server, _ = list.Get(id.Key())
		if got.server == nil {
			if err := blocksAbsence(list.Search(brokenTerm), q.Node); err != nil {
				return nil, store.Stamp{}, fmt.Errorf("looking for %s: %w", id, err)
			}
		}
	case err == nil:
		r.readByID.Store(true)
		if uuidKey(got.server.SystemUUID) != "" {
			r.readUUIDByID.Store(true)
		}
		r.noteValues(got.server)
	case !errors.Is(err, mapper.ErrNotFound):
		return nil, store.Stamp{}, err
	}

	r.store.Put(id.Key(), got.server, got.server != nil, got.read)
	if got.server == nil {
		return nil, got.read, NoServer(id)
	}
	return got.server, got.read, nil
}

// readByName returns the records that may have a name, or errors.ErrUnsupported.
func (r *Reader) readByName(ctx context.Context, q Query, name string) ([]*Server, error) {
	lookup := r.request(q, mapper.OpLookupByName, name, fmt.Sprintf("looking up servers named %q", name))
	lookup.Unsupported = r.lacksByName.Load()
	result, err := r.readRecords(r.withCall(ctx, q), lookup, func(ctx context.Context) (page, error) {
		result, err := r.source.byName(ctx, mapper.Query{Name: name, Node: q.Node}, store.Now())
		r.lacksByName.Store(errors.Is(err, errors.ErrUnsupported))
		return result, err
	})
	for _, server := range result.servers {
		if server.broken == nil {
			r.store.Put(server.ID.Key(), server, true, server.Read)
		}
	}
	return result.servers, err
}

// freshList returns a complete list that began after the query's round did.
func (r *Reader) freshList(ctx context.Context, q Query) (*store.List[*Server], error) {
	q.Fresh = store.Fresh{After: max(q.Began.Seq, q.Fresh.After)}
	return r.store.List(ctx, q.Need)
}

func (r *Reader) readPage(ctx context.Context, p store.PageRequest) ([]*Server, string, error) {
	// A related resource that the list reads has to be as fresh as the list claims to be.
	q := Query{Domain: p.Scope, Need: store.Need{Scope: p.Scope, Class: p.Class, Fresh: r.Reuse(p.Began), Demand: 1}}
	list := r.request(q, mapper.OpList, "list "+p.Scope, "listing servers")
	if p.Scope != "" {
		list.What += fmt.Sprintf(" of %q", p.Scope)
	}
	list.Optional = p.Optional
	list.Continues = p.Token != ""
	result, err := r.readRecords(r.withCall(ctx, q), list, func(ctx context.Context) (page, error) {
		return r.source.list(ctx, mapper.ListOptions{Scope: p.Scope, Token: p.Token}, p.Began)
	})
	return result.servers, result.next, err
}

// readRecords makes a request that returns many records, and reports those that are broken.
func (r *Reader) readRecords(
	ctx context.Context, req request.Request, call func(context.Context) (page, error),
) (page, error) {
	// A success is reported below, when the broken records have been counted.
	done := mapper.Request{Op: mapper.Op(req.Op)}
	report := req.Report
	req.Report = func(took time.Duration, err error) {
		done.Duration = took
		if err != nil {
			report(took, err)
		}
	}
	result, err := request.Do(ctx, r.queue, req, call)
	if err != nil {
		return page{}, err
	}

	for _, server := range result.servers {
		r.noteValues(server)
		if server.broken != nil {
			done.Skipped++
			done.SkipErr = cmp.Or(done.SkipErr, server.broken)
		}
	}
	if done.Skipped > 0 {
		klog.FromContext(ctx).Error(done.SkipErr, "Skipped records that cannot be read", "records", done.Skipped)
	}
	r.report(done)
	return result, nil
}

// PowerState asks a backend whose records do not say whether a server is on.
func (r *Reader) PowerState(ctx context.Context, q Query, server *Server) (mapper.State, error) {
	id := server.ID.String()
	q.Scope = r.ScopeOf(server.ID)
	read := r.request(q, mapper.OpPowerState, id, "reading the power state of server "+id)
	return request.Do(r.withCall(ctx, q), r.queue, read, server.raw.powerState)
}

// Metadata runs the backend's method of that name, which package instances defines.
func Metadata[T any](
	ctx context.Context, r *Reader, q Query, server *Server, call func(context.Context) (T, error),
) (T, error) {
	id := server.ID.String()
	q.Scope = r.ScopeOf(server.ID)
	read := r.request(q, mapper.OpMetadata, id, "reading the metadata of server "+id)
	return request.Do(r.withCall(ctx, q), r.metadataQueue, read, call)
}

func (r *Reader) request(q Query, op mapper.Op, subject, what string) request.Request {
	return request.Request{
		Class:   q.Class,
		Op:      string(op),
		Subject: subject,
		Scope:   q.Scope,
		Domain:  q.Domain,
		What:    what,
		Report:  func(took time.Duration, err error) { r.report(mapper.Request{Op: op, Duration: took, Err: err}) },
	}
}

func (r *Reader) withCall(ctx context.Context, q Query) context.Context {
	return store.WithCall(ctx, &store.Call{Node: q.Node, Domain: q.Domain, Need: q.Need, Owner: r.owner})
}

func (r *Reader) report(done mapper.Request) {
	if r.options.OnRequest != nil {
		r.options.OnRequest(done)
	}
}

func (r *Reader) noteValues(server *Server) {
	r.gaveRecord.Store(true)
	if len(server.IPs) > 0 {
		r.gaveIP.Store(true)
	}
	if server.SystemUUID != "" {
		r.gaveUUID.Store(true)
	}
}
